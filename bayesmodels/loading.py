"""Loading of saved models."""

import os

from bayesmodels.core import storage
from bayesmodels.core.model import Model
from bayesmodels.hypotheses.finite import FiniteHypotheses
from bayesmodels.hypotheses.number_game import NumberGame
from bayesmodels.hypotheses.statistics import ExampleCounts
from bayesmodels.means.normal_mean import NormalMean
from bayesmodels.means.statistics import GroupMoments
from bayesmodels.naive_bayes.estimators import (
    BernoulliNB,
    CategoricalNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)
from bayesmodels.naive_bayes.statistics.classes import ClassStatistics, ColumnStatistics
from bayesmodels.naive_bayes.statistics.levels import LevelCounts
from bayesmodels.naive_bayes.statistics.shapes import NumberShapes
from bayesmodels.rates.coin import BetaBernoulli
from bayesmodels.rates.events.gamma_poisson import GammaPoisson
from bayesmodels.rates.events.statistics import EventCounts
from bayesmodels.rates.pooled import HierarchicalBetaBernoulli
from bayesmodels.rates.statistics import TrialCounts
from bayesmodels.regression.estimator import Regression
from bayesmodels.regression.estimators.multilevel import MultilevelRegression
from bayesmodels.regression.statistics.crossed import CrossedStatistics
from bayesmodels.regression.statistics.distinct_rows import DistinctRows
from bayesmodels.regression.statistics.group_scatter import GroupScatter
from bayesmodels.regression.statistics.groups import GroupColumns
from bayesmodels.regression.statistics.noise_weights import NoiseWeights
from bayesmodels.regression.statistics.scatter import Scatter
from bayesmodels.tables.design import Design
from bayesmodels.tables.formula import Formula, GroupTerm
from bayesmodels.tables.labels import Columns, Levels

# These names, and the records' fields, are the file format: changing one needs a migration.
_STATISTICS: dict[type, type] = {
    BetaBernoulli: TrialCounts,
    FiniteHypotheses: ExampleCounts,
    NumberGame: ExampleCounts,
    HierarchicalBetaBernoulli: TrialCounts,
    GammaPoisson: EventCounts,
    NormalMean: GroupMoments,
    NaiveBayes: ClassStatistics,
    CategoricalNB: ClassStatistics,
    BernoulliNB: ClassStatistics,
    MultinomialNB: ClassStatistics,
    GaussianNB: ClassStatistics,
}
_PARTS = [
    Levels,
    Columns,
    Design,
    Formula,
    GroupTerm,
    Scatter,
    DistinctRows,
    LevelCounts,
    GroupScatter,
    GroupColumns,
    CrossedStatistics,
    NoiseWeights,
    ColumnStatistics,
    NumberShapes,
]


def _list_regressions(base: type[Regression]) -> dict[type, type]:
    """Return the library's subclasses of `base`, each with the type of its statistics."""
    regressions = {base: base.statistics_type} if base.__module__.startswith("bayesmodels.") else {}
    for subclass in base.__subclasses__():
        regressions |= _list_regressions(subclass)
    return regressions


def load(path: str | os.PathLike[str]) -> Model:
    """Load a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The file, from this release or any previous one. A leading `~` is expanded.

    Returns
    -------
    Model
        The fitted model, which can predict, sample and continue with `partial_fit`.

    Raises
    ------
    ValueError
        If the file is not a saved model, is damaged, or has a newer format.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     bm.BetaBernoulli().fit([1, 0, 1]).save(f"{directory}/coin.bm")
    ...     model = bm.load(f"{directory}/coin.bm")
    >>> float(model.partial_fit([1]).trials_)
    4.0
    """
    statistics_types = _STATISTICS | _list_regressions(Regression)  # type: ignore[type-abstract]
    content = storage.read_archive(
        path, {record.__name__: record for record in (*statistics_types.values(), *_PARTS)}
    )
    try:
        model_class = {model_class.__name__: model_class for model_class in statistics_types}[
            content["model"]
        ]
        others = (CrossedStatistics,) * (model_class is MultilevelRegression)
        if type(content["statistics"]) not in (statistics_types[model_class], *others):
            raise TypeError(f"its statistics are not those of a {model_class.__name__}")
        model = model_class(**content["settings"])
        model._validate_settings()
        return model._set_fit(content["statistics"], content.get("row_arguments", {}))
    except (KeyError, TypeError, ValueError) as error:
        raise storage.create_damaged_file_error(path, error) from error
