"""The estimator base classes, the protocols of their parts, and the logic shared by all models."""
