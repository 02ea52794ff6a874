"""Rates of events over an exposure: the Gamma-Poisson model."""
