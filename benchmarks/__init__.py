"""Our code against the usual stack, side by side. `make bench` runs it."""
