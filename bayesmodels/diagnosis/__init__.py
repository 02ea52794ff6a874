"""The checks of whether a model describes its data. They know no model and no family."""
