"""From the settings of a regression, and the scale of its data, to its prior."""
