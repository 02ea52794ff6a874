"""The kinds of outcome. Each reads, stratifies and scores its kind, for any model."""

from bayesmodels.targets.binary import Binary
from bayesmodels.targets.classes import Classes
from bayesmodels.targets.count import Count
from bayesmodels.targets.examples import Examples
from bayesmodels.targets.real import Real

__all__ = ["Binary", "Classes", "Count", "Examples", "Real"]
