"""Error metrics, confidence intervals and verdict rules."""
