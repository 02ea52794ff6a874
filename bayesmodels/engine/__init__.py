"""Runs `pm.find_MAP` and NUTS on the models' PyMC declarations."""

from bayesmodels.runtime.caches import redirect_if_home_is_unwritable

redirect_if_home_is_unwritable()
