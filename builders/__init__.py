"""The builders that ship with hf_lazydata, one folder each."""
