"""Means of groups."""
