"""A model, alone or as the last step of a scikit-learn Pipeline."""

from typing import Any

import sklearn
from sklearn.utils import get_tags

from bayesmodels.core.model import Model
from bayesmodels.core.target import InputData
from bayesmodels.runtime.types import VectorLike

type Estimator = Model | sklearn.pipeline.Pipeline
"""A model, or a Pipeline that ends in one."""


def is_pipeline(model: object) -> bool:
    """Return whether `model` is a scikit-learn Pipeline."""
    return not isinstance(model, Model) and isinstance(model, sklearn.pipeline.Pipeline)


def get_final_estimator(model: Any) -> Any:
    """Return `model` itself, or the last step of a Pipeline."""
    while is_pipeline(model):
        model = model[-1]
    return model


def get_last_step(model: Estimator) -> Model:
    """Return the final estimator, and raise TypeError unless it is a `Model`."""
    model = get_final_estimator(model)
    if not isinstance(model, Model):
        raise TypeError(
            "Expected a bayesmodels model, or a Pipeline that ends in one; got "
            f"{type(model).__name__}."
        )
    return model


def takes_table(model: Model) -> bool:
    """Return whether the first argument of a model's `fit` is a table, not the outcomes."""
    return get_tags(model).input_tags.two_d_array


def transform_inputs(model: Any, X: InputData) -> InputData:
    """Transform `X` into the input of the last step of a fitted model."""
    while is_pipeline(model):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    return X


def fit_transformers(model: Any, X: InputData, y: VectorLike | None) -> InputData:
    """Fit every step but the last, and return the input of the last."""
    while is_pipeline(model):
        if len(model) > 1:
            # A Pipeline fits clones of its steps when it has a cache.
            head = model[:-1]
            X = head.fit_transform(X, y)
            model.steps[:-1] = head.steps
        model = model[-1]
    return X
