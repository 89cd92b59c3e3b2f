"""Documents in a layout, and the one interface through which datasets, loaders and exports read rows."""
