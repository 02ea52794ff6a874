"""The kind and the prior of each column, derived from the settings and the statistics."""
