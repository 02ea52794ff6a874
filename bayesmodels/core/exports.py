"""The PyMC models that `to_pymc` returns: their display, and their form before any data."""

import functools
import importlib.util
import shutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pymc as pm


def remove_observations(model: pm.Model) -> pm.Model:
    """Return a copy of `model` without its observed variables."""
    from pymc.model.fgraph import ModelObservedRV, fgraph_from_model, model_from_fgraph

    graph, _ = fgraph_from_model(model)
    for index, output in reversed(list(enumerate(graph.outputs))):
        if isinstance(output.owner.op, ModelObservedRV):
            graph.remove_output(index)
    return model_from_fgraph(graph)


def attach_display(model: pm.Model, latex: str) -> pm.Model:
    """Make a notebook show `latex` and the model's graph.

    PyMC's own display has f(...) for every expression and <constant> for every array.
    """
    model._repr_latex_ = functools.partial(_select_latex, model, {*model.named_vars}, latex)
    model._ipython_display_ = functools.partial(_display_model, model)
    return model


def _select_latex(model: pm.Model, names: set[str], latex: str) -> str:
    """Return `latex`, unless a user has since added variables, which it does not describe."""
    return f"$${latex}$$" if names == {*model.named_vars} else model.str_repr(formatting="latex")


def _display_model(model: pm.Model) -> None:
    import pymc as pm
    from IPython.display import display

    display({"text/plain": model.str_repr(), "text/latex": model._repr_latex_()}, raw=True)
    if shutil.which("dot") and importlib.util.find_spec("graphviz"):
        graph = {"image/svg+xml": model.to_graphviz().pipe("svg", encoding="utf-8")}
    else:  # JupyterLab draws Mermaid itself
        graph = {"text/vnd.mermaid": pm.model_to_mermaid(model)}
    display(graph, raw=True)
