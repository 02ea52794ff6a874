"""Linear, lasso and robust regression."""
