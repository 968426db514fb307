"""Notebook execution, caching, sweeps, drift checks and citations."""
