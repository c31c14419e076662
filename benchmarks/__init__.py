"""Our speed beside that of other packages. `make bench` runs it."""
