"""Simulators that return the same tables as the readers."""
