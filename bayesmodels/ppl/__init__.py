"""Components that users can import into custom PyMC models."""
