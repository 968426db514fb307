"""The components of `VehicleDynamics`: its equations, terms, constraints and estimation."""
