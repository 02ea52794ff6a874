"""The rates' PyMC declarations."""
