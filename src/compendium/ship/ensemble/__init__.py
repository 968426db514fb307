"""The recommended ship forecaster, `LaguerreStack`, and its member models."""
