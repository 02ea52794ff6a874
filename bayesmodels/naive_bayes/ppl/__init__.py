"""Naive Bayes in PyMC."""
