"""Readers for the public records whose files `read_log` cannot read."""
