"""Target motion analysis: range, course and speed from bearings."""
