"""The reference posterior of any family: Newton's method, then importance sampling."""
