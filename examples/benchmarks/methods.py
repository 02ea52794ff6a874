"""Every public method and plot of every model: by container, beside a peer, and at larger sizes.

python -m examples.benchmarks.methods Linear Ordinal --rows 20000 --skip NUTS learning_curve
"""

import argparse
import inspect
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone, is_classifier

import bayesmodels as bm
from examples.benchmarks.method_cases import CASES, Size
from examples.benchmarks.timing import format_duration, print_header, print_row

NOT_RUN = "–"
PEER_CALLS = ("fit", "partial_fit", "predict", "predict, 1 row", "predict_proba", "score")


def bind_method(model, name, *arguments, **keywords):
    """Return a call of a method, or None if the model has no such method or keyword."""
    if not hasattr(model, name):
        return None
    method = getattr(model, name)
    is_accepted = keywords.keys() <= inspect.signature(method).parameters.keys()
    return partial(method, *arguments, **keywords) if is_accepted else None


def render_plot(plot, *arguments):
    """Create, render and close a figure."""
    plot(*arguments).canvas.draw()
    plt.close("all")


def fit_in_chunks(model, rows, chunk_count):
    """Fit a clone by `partial_fit`."""
    chunked, row_count = clone(model), np.shape(rows[0])[0]
    classes = {"classes": np.unique(rows[1])} if is_classifier(model) and rows[1:] else {}
    for chunk in np.array_split(np.arange(row_count), chunk_count):
        chunked.partial_fit(*(part[chunk[0] : chunk[-1] + 1] for part in rows), **classes)


def create_row_calls(model, rows, size):
    """Return the calls that take rows, ordered so that `summary` pays for what `fit` defers."""
    is_grouped = len(rows) == 2 and np.ndim(rows[0]) == 1
    X, sample_rows = rows[is_grouped], [part[:200] for part in rows]
    bind, is_regression = partial(bind_method, model), hasattr(model, "effects")
    has_arms = is_regression and "arm" in getattr(X, "columns", ())
    label = {"label": 1} if is_classifier(model) else {}
    return {
        "fit": bind("fit", *rows),
        "summary": bind("summary"),
        "partial_fit": hasattr(model, "partial_fit")
        and partial(fit_in_chunks, model, rows, size.chunks),
        "predict": bind("predict", X),
        "predict, 1 row": bind("predict", X[:1]),
        "predict, MAP": bind("predict", X, estimate="map"),
        "predict, MLE": bind("predict", X, estimate="mle"),
        "predict_proba": bind("predict_proba", X),
        "predict_log_proba": bind("predict_log_proba", X),
        "predict_interval": bind("predict_interval", X),
        "predict_interval of the mean": bind("predict_interval", X, of="mean"),
        "predict_survival": bind("predict_survival", X, [1, 2, 5]),
        "predictive_cdf": bind("predictive_cdf", *rows),
        "log_predictive": bind("log_predictive", *rows),
        "score": bind("score", *rows),
        "effects": bind("effects", X),
        "average_predictions": bind("average_predictions", X),
        "compare_arms": has_arms and partial(bm.compare_arms, model, X, "arm", **label),
        "loo": bind("loo", *rows),
        "diagnose_fit": bind("diagnose_fit", *rows),
        "explain, 200 rows": bind("explain", sample_rows[0]),
        "sample_predictive, 200 rows": bind("sample_predictive", sample_rows[0]),
        "sample_prior, 200 rows": bind("sample_prior", *sample_rows),
    }


def create_other_calls(model, rows, path):
    """Return the calls whose time depends little on the container type."""
    bind, sample_rows = partial(bind_method, model), [part[:200] for part in rows]
    has_reference, has_features = hasattr(model, "merge"), hasattr(model, "feature_effects")
    is_regression, has_arms = hasattr(model, "effects"), hasattr(model, "build_arms")
    has_groups = hasattr(model, "shrinkage") and (has_arms or "|" in (model.formula or ""))
    compare = bm.compare_means if isinstance(model, bm.NormalMean) else bm.compare_rates
    sample = cache(partial(model.sample, 250, method="exact" if has_reference else "nuts"))
    curve = cache(partial(bm.learning_curve, model, *sample_rows))

    def bind_plot(plot, *arguments):
        return partial(render_plot, plot, *arguments)

    return {
        "merge": bind("merge", model),
        "summary, HDI": bind("summary", interval="hdi"),
        "log_evidence_": has_reference and (lambda: model.log_evidence_),
        "predictive": bind("predictive"),
        "feature_effects": bind("feature_effects"),
        "contrast": is_regression
        and (lambda: model.contrast({model.layout_.list_parameter_names("coef")[0]: 1})),
        "shrinkage": has_groups and model.shrinkage,
        "compare_rates or compare_means": has_arms and partial(compare, model),
        "save, load": lambda: (model.save(path), bm.load(path)),
        "sample, 4 x 250": sample,
        "attach_data, 200 rows": lambda: model.attach_data(sample(), *sample_rows),
        "to_pymc, 200 rows": bind("to_pymc", *sample_rows),
        "find_map": model.find_map,
        "sample, NUTS, 4 x 100": partial(model.sample, 100, random_seed=0),
        "check": has_reference and (lambda: model.check(sample())),
        "compare_estimates": partial(bm.compare_estimates, model, *rows),
        "compare_models": partial(bm.compare_models, {"one": model, "other": model}, *rows),
        "learning_curve, 200 rows": curve,
        "plots.learning_curve": lambda: render_plot(bm.plots.learning_curve, curve()),
        "plots.posterior": bind_plot(bm.plots.posterior, model),
        "plots.diagnostics": lambda: render_plot(bm.plots.diagnostics, sample()),
        "plots.features": has_features and bind_plot(bm.plots.features, model),
        "plots.predictive": is_regression and bind_plot(bm.plots.predictive, model, *rows),
        "plots.effects": is_regression and bind_plot(bm.plots.effects, model, rows[0]),
        "plots.residuals": hasattr(model, "diagnose_fit")
        and bind_plot(bm.plots.residuals, model, *rows),
        "plots.calibration": has_features and bind_plot(bm.plots.calibration, model, *rows),
        "plots.survival": hasattr(model, "predict_survival")
        and bind_plot(bm.plots.survival, model, *rows),
        "plots.shrinkage": has_groups and bind_plot(bm.plots.shrinkage, model),
        "plots.arms": has_arms and bind_plot(bm.plots.arms, model),
        "plots.hypotheses": hasattr(model, "best_hypothesis")
        and bind_plot(bm.plots.hypotheses, model),
    }


def measure_call(call, messages, clock=time.perf_counter):
    """Return the formatted time of `call`, or the type of its error, which joins `messages`."""
    started = clock()
    try:
        call()
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        return f"**{type(error).__name__}** [{messages.setdefault(message, len(messages) + 1)}]"
    return format_duration(clock() - started)


def create_columns(case, size, path):
    """Yield each column's title and calls: the containers, the peer, then each larger size."""

    def create_all_calls(model, *rows, size):
        calls = create_row_calls(model := clone(model), rows, size)
        return calls | create_other_calls(model, rows, path)

    *others, (last, arguments) = (inputs := case.create_inputs(case.model, size)).items()
    for container, (model, *rows) in others:
        yield container, create_row_calls(clone(model), rows, size)
    yield last, create_all_calls(*arguments, size=size)
    if case.peer is not None:
        calls = create_row_calls(clone(case.peer), next(iter(inputs.values()))[1:], size)
        yield f"scikit-learn {type(case.peer).__name__}", {name: calls[name] for name in PEER_CALLS}
    for dimension in ("rows", *case.dimensions, "chunks"):
        larger = size._replace(**{dimension: 10 * getattr(size, dimension)})
        calls = create_all_calls(*case.create_inputs(case.model, larger)[last], size=larger)
        is_chunked = dimension == "chunks"
        yield f"10x {dimension}", {"partial_fit": calls["partial_fit"]} if is_chunked else calls


def survey_case(title, size, skipped_words, clock):
    """Print the table of one model, and the message of each error in it."""
    columns, messages = {}, {}
    with tempfile.TemporaryDirectory() as directory:
        for heading, calls in create_columns(CASES[title], size, Path(directory, "model.bm")):
            columns[heading] = {
                name: measure_call(call, messages, clock)
                for name, call in calls.items()
                if call and not any(word in name for word in skipped_words)
            }
    print_header(title, *columns)
    for name in dict.fromkeys(name for cells in columns.values() for name in cells):
        print_row(name, *(cells.get(name, NOT_RUN) for cells in columns.values()))
    print(*(f"\n[{number}] {message}" for message, number in messages.items()), "\n")


def main(arguments=()):
    """Survey the models whose titles contain any of the given words."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="by default, all models")
    parser.add_argument("--skip", nargs="*", default=[], help="words in the names of calls")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    for dimension, default in Size._field_defaults.items():
        parser.add_argument(f"--{dimension}", type=int, default=default)
    options = parser.parse_args(arguments)
    size = Size(*(getattr(options, dimension) for dimension in Size._fields))
    clock = time.process_time if options.cpu else time.perf_counter
    warnings.simplefilter("ignore", UserWarning)  # the short chains warn
    print(f"{size}. The first use of a method includes its imports and compilation.\n")
    for title in CASES:
        if any(word in title for word in options.words):
            survey_case(title, size, options.skip, clock)


if __name__ == "__main__":
    main(None)
