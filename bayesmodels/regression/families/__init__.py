"""The distributions of a regression's response, one in each file."""
