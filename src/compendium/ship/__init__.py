"""Forecasting of ship roll, pitch and heave."""
