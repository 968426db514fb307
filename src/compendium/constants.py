"""Physical constants and unit conversions, in SI units."""

GRAVITY = 9.81
NAUTICAL_MILE = 1852.0
KNOT = NAUTICAL_MILE / 3600
