"""What is particular to each paper: its parameters, its data and the rules for its claims.

Each of `vehicle`, `pitch`, `bearings` and `roll` has `Settings`, `load_data` and
`evaluate_claims`. `data/studies/<study>.toml` describes the study, and its notebook runs it.
"""
