"""Particle swarm optimisation, support vector regression and convex stacking."""
