"""The regressions' PyMC declarations."""
