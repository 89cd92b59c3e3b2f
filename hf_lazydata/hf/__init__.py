"""The plugin for `datasets`, and the builders that it finds: ours, registered ones, and scripts."""
