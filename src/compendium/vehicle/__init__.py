"""Identification and simulation of a marine vehicle's dynamics."""
