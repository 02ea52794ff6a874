"""Small example datasets."""

import pandas as pd

_TENNIS = """\
Sunny Hot High Weak No
Sunny Hot High Strong No
Overcast Hot High Weak Yes
Rain Mild High Weak Yes
Rain Cool Normal Weak Yes
Rain Cool Normal Strong No
Overcast Cool Normal Strong Yes
Sunny Mild High Weak No
Sunny Cool Normal Weak Yes
Rain Mild Normal Weak Yes
Sunny Mild Normal Strong Yes
Overcast Mild High Strong Yes
Overcast Hot Normal Weak Yes
Rain Mild High Strong No"""


def tennis() -> pd.DataFrame:
    """Return the play-tennis dataset: 14 days of weather, and whether tennis was played.

    The table is from Quinlan (1986), with the labels of Mitchell's *Machine Learning* (1997).

    Returns
    -------
    DataFrame of shape (14, 5)
        The text columns `Outlook`, `Temp`, `Humidity`, `Wind` and `PlayTennis`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.tennis()["PlayTennis"].value_counts().to_dict()
    {'Yes': 9, 'No': 5}
    """
    days = [day.split() for day in _TENNIS.splitlines()]
    return pd.DataFrame(days, columns=["Outlook", "Temp", "Humidity", "Wind", "PlayTennis"])
