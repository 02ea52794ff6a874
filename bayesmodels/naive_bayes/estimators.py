"""Naive Bayes for mixed columns, and its special cases for one kind of column."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from bayesmodels.naive_bayes.classifier import Classifier
from bayesmodels.naive_bayes.column_spec import ColumnSpec, Kind, Settings
from bayesmodels.naive_bayes.statistics.classes import ClassStatistics
from bayesmodels.runtime.types import Label, PriorSetting, TableLike
from bayesmodels.tables.count_matrix import validate_no_raw_text
from bayesmodels.tables.table import Table

type GaussianPrior = Literal["auto"] | tuple[float, float] | Mapping[Any, tuple[float, float]]


class NaiveBayes(Classifier):
    """Naive Bayes on a table of text, numbers, booleans and missing values.

    The classes follow::

        class_prob ~ Dirichlet(class_alpha)
        y ~ Categorical(class_prob)

    Given the class, the columns are independent, and each follows the model of `CategoricalNB`,
    `BernoulliNB`, `MultinomialNB` or `GaussianNB`. Text and categorical columns are categorical;
    booleans and columns of only 0 and 1 are Bernoulli. Other numbers are Gaussian, unless they are
    clearly better described as binned (categorical over ranges) or as lognormal (a categorical
    sign, which may be 0, and a Gaussian log magnitude).

    Parameters
    ----------
    alpha : float, default 1
        The pseudo-count of each level, word or flag value. 1 is Laplace smoothing.
    class_alpha : float, default 1
        The pseudo-count of each class. 0 plugs in the class frequencies.
    kinds : str or mapping, optional
        "categorical", "bernoulli", "multinomial", "gaussian", "lognormal" or "binned", for all
        columns or by column name. By default, inferred.
    joint : list of tuples, optional
        Groups of categorical columns to model as one table, such as [("Humidity", "Wind")].
    class_prior : mapping or array-like, optional
        Fixed class probabilities, by label or in sorted order.
    gaussian_prior : "auto", (mean, sd) or mapping, default "auto"
        The expected mean and sd of the numeric columns, or of the logs of lognormal ones, for all
        or by column name. A column that has one is not inferred to be binned or lognormal. "auto"
        estimates them from the data, as in `GaussianNB`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (classes,)
        The weighted number of rows of each class.
    kinds_ : dict
        The kind of each column, by name.
    log_evidence_ : float
        The log marginal likelihood of the features and the labels.

    References
    ----------
    Murphy, K. P. (2012). Machine Learning: A Probabilistic Perspective, section 3.5. MIT Press.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> days = bm.datasets.tennis()
    >>> X, y = days.drop(columns="PlayTennis"), days["PlayTennis"]
    >>> bm.NaiveBayes().fit(X, y).predict(X[:3]).tolist()
    ['No', 'No', 'Yes']
    """

    def __init__(
        self,
        alpha: float = 1,
        class_alpha: float = 1,
        kinds: Kind | Mapping[Any, Kind] | None = None,
        joint: Sequence[Sequence[Label]] | None = None,
        *,
        class_prior: PriorSetting | None = None,
        gaussian_prior: GaussianPrior = "auto",
    ) -> None:
        self.alpha = alpha
        self.class_alpha = class_alpha
        self.kinds = kinds
        self.joint = joint
        self.class_prior = class_prior
        self.gaussian_prior = gaussian_prior

    @staticmethod
    def _build_spec(parameters: Settings) -> ColumnSpec:
        return ColumnSpec(parameters["kinds"], parameters["joint"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class CategoricalNB(Classifier):
    """Naive Bayes in which every distinct value of a column is a level.

    For each class and column::

        level_prob ~ Dirichlet(alpha)
        value ~ Categorical(level_prob)

    Parameters
    ----------
    alpha : float, default 1
        The pseudo-count of each level. 1 is Laplace smoothing.
    class_alpha : float, default 1
        As in `NaiveBayes`.
    joint : list of tuples, optional
        Groups of columns to model as one table.
    class_prior : mapping or array-like, optional
        As in `NaiveBayes`.
    min_categories : int or array-like of int, optional
        Declares the codes 0 to `min_categories` - 1 as levels, for all columns or for each.

    Attributes
    ----------
    classes_, class_count_, kinds_, log_evidence_
        As in `NaiveBayes`.

    References
    ----------
    Murphy, K. P. (2012). Machine Learning: A Probabilistic Perspective, section 3.5. MIT Press.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
    >>> model.predict_proba([["sun"]]).round(2)
    array([[0.33, 0.67]])
    """

    def __init__(
        self,
        alpha: float = 1,
        class_alpha: float = 1,
        *,
        joint: Sequence[Sequence[Label]] | None = None,
        class_prior: PriorSetting | None = None,
        min_categories: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.class_alpha = class_alpha
        self.joint = joint
        self.class_prior = class_prior
        self.min_categories = min_categories

    @staticmethod
    def _build_spec(parameters: Settings) -> ColumnSpec:
        if parameters["joint"] and parameters["min_categories"] is not None:
            raise ValueError(
                "With joint, declare levels by a categorical dtype, not by min_categories."
            )
        return ColumnSpec(
            "categorical",
            parameters["joint"],
            min_categories=parameters["min_categories"],
            validates_levels=True,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


class _WordClassifier(Classifier):
    """A classifier of word counts, which rejects documents that were not vectorized."""

    def _compute_statistics(
        self, X: TableLike, *arguments: Any, **options: Any
    ) -> ClassStatistics | None:
        validate_no_raw_text(X)
        return super()._compute_statistics(X, *arguments, **options)

    def _read_table(self, X: TableLike) -> Table:
        validate_no_raw_text(X)
        return super()._read_table(X)


class BernoulliNB(_WordClassifier):
    """Naive Bayes on binary features, such as whether a word occurs. Sparse input stays sparse.

    For each class and column::

        flag_prob ~ Beta(alpha, alpha)
        value ~ Bernoulli(flag_prob)

    Parameters
    ----------
    alpha : float, default 1
        The pseudo-count of each of the two values. 1 is Laplace smoothing.
    class_alpha : float, default 1
        As in `NaiveBayes`.
    binarize : float or None, default 0.0
        A value above this threshold counts as 1. None requires values of 0 and 1.
    class_prior : mapping or array-like, optional
        As in `NaiveBayes`.

    Attributes
    ----------
    classes_, class_count_, kinds_, log_evidence_
        As in `NaiveBayes`.

    References
    ----------
    McCallum, A. and Nigam, K. (1998). A comparison of event models for naive Bayes text
    classification. AAAI Workshop on Learning for Text Categorization.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"])
    >>> model.predict_proba([[0, 1]]).round(2)
    array([[0.2, 0.8]])
    """

    def __init__(
        self,
        alpha: float = 1,
        class_alpha: float = 1,
        *,
        binarize: float | None = 0.0,
        class_prior: PriorSetting | None = None,
    ) -> None:
        self.alpha = alpha
        self.class_alpha = class_alpha
        self.binarize = binarize
        self.class_prior = class_prior

    @staticmethod
    def _build_spec(parameters: Settings) -> ColumnSpec:
        return ColumnSpec("bernoulli", threshold=parameters["binarize"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.poor_score = True
        return tags


class MultinomialNB(_WordClassifier):
    """Naive Bayes on counts, such as of words. Sparse input stays sparse; fractions are allowed.

    For each class::

        word_prob ~ Dirichlet(alpha)
        row ~ Multinomial(sum(row), word_prob)

    The posterior predictive is the Dirichlet-multinomial, under which a word that has occurred in a
    document is more probable to occur again.

    Parameters
    ----------
    alpha : float, default 1
        The pseudo-count of each word. 1 is Laplace smoothing.
    class_alpha, class_prior
        As in `NaiveBayes`.

    Attributes
    ----------
    classes_, class_count_, kinds_, log_evidence_
        As in `NaiveBayes`.

    References
    ----------
    McCallum, A. and Nigam, K. (1998). A comparison of event models for naive Bayes text
    classification. AAAI Workshop on Learning for Text Categorization.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.MultinomialNB().fit([[3, 1], [1, 3]], ["ham", "spam"])
    >>> model.predict_proba([[10, 0]]).round(3)
    array([[0.963, 0.037]])
    """

    def __init__(
        self, alpha: float = 1, class_alpha: float = 1, *, class_prior: PriorSetting | None = None
    ) -> None:
        self.alpha = alpha
        self.class_alpha = class_alpha
        self.class_prior = class_prior

    @staticmethod
    def _build_spec(parameters: Settings) -> ColumnSpec:
        return ColumnSpec("multinomial")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags


class GaussianNB(Classifier):
    """Naive Bayes on real numbers. The posterior predictive of each column is a Student-t.

    For each class and column::

        feature_variance ~ InverseGamma(3/2, sd²/2)
        feature_mean ~ Normal(mean, 10·√feature_variance)
        value ~ Normal(feature_mean, √feature_variance)

    Parameters
    ----------
    class_alpha, class_prior
        As in `NaiveBayes`.
    gaussian_prior : "auto", (mean, sd) or mapping, default "auto"
        The prior's mean and sd, for all columns or by column name. "auto" takes sd from the pooled
        within-class variance, gives the means a prior sd of ten times the column's overall sd, and
        ignores constant columns.

    Attributes
    ----------
    classes_, class_count_, kinds_, log_evidence_
        As in `NaiveBayes`.

    References
    ----------
    Gelman, A. et al. (2013). Bayesian Data Analysis, third edition, section 3.3. CRC Press.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> model = bm.GaussianNB().fit([[1.0], [1.2], [3.0], [3.3]], ["low", "low", "high", "high"])
    >>> model.predict([[0.9], [2.8]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        class_alpha: float = 1,
        class_prior: PriorSetting | None = None,
        gaussian_prior: GaussianPrior = "auto",
    ) -> None:
        self.class_alpha = class_alpha
        self.class_prior = class_prior
        self.gaussian_prior = gaussian_prior

    @staticmethod
    def _build_spec(parameters: Settings) -> ColumnSpec:
        return ColumnSpec("gaussian")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
