"""A classifier's explanations, with the feature names that a Pipeline's steps produce."""

import re
from collections.abc import Iterable

import pandas as pd

from bayesmodels.comparison.pipelines import Estimator, get_last_step, is_pipeline, transform_inputs
from bayesmodels.core.target import InputData
from bayesmodels.runtime.types import Estimate, Label


def apply_pipeline_names(model: Estimator, names: Iterable[Label]) -> list[Label]:
    """Replace x0, x1... by the output names of a Pipeline's steps, such as words."""
    if (
        not is_pipeline(model)
        or len(model) < 2
        or hasattr(get_last_step(model), "feature_names_in_")
    ):
        return list(names)
    try:
        output_names = model[:-1].get_feature_names_out()
    except AttributeError:  # some step does not name its output
        return list(names)
    pattern = re.compile(r"(?:^|(?<= & )|(?<=, ))x(\d+)")
    return [
        pattern.sub(lambda match: str(output_names[int(match[1])]), str(name)) for name in names
    ]


def explain(
    model: Estimator,
    X: InputData,
    *,
    label: Label | None = None,
    against: Label | None = None,
    estimate: Estimate = "bayes",
) -> pd.DataFrame:
    """Split a naive Bayes classifier's log odds into a contribution for each feature.

    This is the classifier's `explain` method, applied through a Pipeline, whose steps then name
    the features. Features that contribute to none of the rows, such as absent words, are omitted.

    Parameters
    ----------
    model : Model or Pipeline
        A fitted naive Bayes classifier, or a Pipeline that ends in one.
    X : table or array-like
        The rows to explain, as the Pipeline takes them.
    label : label, optional
        The class whose log odds are explained. By default the second of two classes or, of more,
        each row's most probable.
    against : label, optional
        The class to compare it with. By default each row's most probable other class.
    estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
        "bayes" uses the posterior predictive; the others plug in that point estimate.

    Returns
    -------
    pandas.DataFrame
        A row for each row of `X`, whose cells add up to the log odds.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> model = make_pipeline(CountVectorizer(), bm.MultinomialNB())
    >>> model = model.fit(["free prize", "lunch today"], ["spam", "ham"])
    >>> bm.explain(model, ["free"]).iloc[0].round(2).to_dict()
    {'(prior)': 0.0, 'free': 0.69}
    """
    if not hasattr(final_model := get_last_step(model), "explain"):
        raise TypeError(
            f"explain takes a naive Bayes classifier; got {type(final_model).__name__}."
        )
    contributions = final_model.explain(
        transform_inputs(model, X), label=label, against=against, estimate=estimate
    )
    is_selected = contributions.to_numpy().any(axis=0)
    is_selected[0] = True  # the prior
    contributions = contributions.iloc[:, is_selected]
    return contributions.set_axis(
        pd.Index(apply_pipeline_names(model, contributions), tupleize_cols=False), axis=1
    )
