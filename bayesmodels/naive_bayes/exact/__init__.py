"""The reference posterior and the predictions of naive Bayes, computed without PyMC."""
