"""Reference posteriors of regressions with Gaussian noise, from sufficient statistics."""
