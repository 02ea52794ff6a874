"""The sufficient statistics of a classifier."""
