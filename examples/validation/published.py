"""Linear regression against NIST's certified values and posteriordb's reference posteriors.

Usage: python examples/validation/published.py DIRECTORY, where DIRECTORY holds nist/ and
posteriordb/ with a CSV file of rows and a JSON file of published results for each dataset.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

import bayesmodels as bm

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"] + [
    f"Wampler{k}" for k in range(1, 6)
]
POSTERIORDB = [
    "diamonds-diamonds",
    "earnings-earn_height",
    "earnings-logearn_interaction",
    "earnings-logearn_logheight_male",
    "kidiq-kidscore_interaction",
    "kidiq-kidscore_momiq",
    "kidiq_with_mom_work-kidscore_mom_work",
    "kilpisjarvi_mod-kilpisjarvi",
    "mesquite-logmesquite",
    "mesquite-logmesquite_logvolume",
    "mesquite-mesquite",
    "nes1972-nes",
    "nes2000-nes",
    "sblrc-blr",
    "sblri-blr",
]


def read_dataset(directory, name):
    """Return the rows and the published results of the dataset `name`."""
    rows = pd.read_csv(directory / f"{name}.csv")
    return rows, json.loads((directory / f"{name}.json").read_text())


def compute_nist_digits(reference, name):
    """Return the correct digits of the worst coefficient, for each solution method."""
    rows, metadata = read_dataset(reference / "nist", name)
    y, X = rows["y"].to_numpy(float), rows.drop(columns="y").to_numpy(float)
    if X.shape[1] == 1:
        X = X ** np.arange(1, metadata["degree"] + 1)
    batch = bm.LinearRegression(fit_intercept=metadata["intercept"]).fit(X, y)
    chunked = bm.LinearRegression(fit_intercept=metadata["intercept"])
    for chunk in np.array_split(np.arange(len(y)), 3):
        chunked.partial_fit(X[chunk], y[chunk])
    q, r = np.linalg.qr(np.c_[np.ones(len(y)), X] if metadata["intercept"] else X)
    solutions = {
        "one batch": batch.summary()["mle"].to_numpy()[:-1],
        "three chunks": chunked.summary()["mle"].to_numpy()[:-1],
        "Householder QR": linalg.solve_triangular(r, q.T @ y),
    }
    certified = np.array(metadata["estimates"], dtype=float)
    return {
        method: -np.log10(max(np.abs(actual / certified - 1).max(), 1e-15))
        for method, actual in solutions.items()
    }


def create_published_model(metadata):
    """Create the model with the published priors; an intercept's Student-t becomes a normal."""

    def get_mean_and_scale(prior):
        return prior.get("mean", prior.get("location", 0)), prior.get(
            "sd", prior.get("scale", np.inf)
        )

    priors = metadata["priors"]
    mean, scale = get_mean_and_scale(priors["coefficients"])
    df = priors["sigma"].get("df", 1 if priors["sigma"]["family"] == "half_cauchy" else np.inf)
    return bm.LinearRegression(
        prior_mean=mean,
        prior_scale=scale,
        fit_intercept=metadata["intercept"],
        intercept_prior=get_mean_and_scale(priors["intercept"])
        if metadata["intercept"]
        else "auto",
        noise_prior=(df, get_mean_and_scale(priors["sigma"])[1]),
    )


def compute_posteriordb_errors(reference, name):
    """Return each method's maximum error of a mean (in reference sds) and of an sd (relative)."""
    rows, metadata = read_dataset(reference / "posteriordb", name)
    X, y = rows[metadata["columns"]], rows["y"]
    expected = pd.DataFrame(metadata["parameters"]).T.loc[
        ["intercept"] * metadata["intercept"] + metadata["columns"] + ["sigma"]
    ]
    model = create_published_model(metadata).fit(X, y)
    # 16,000 draws put the Monte Carlo error of an sd near 1%, well inside the 5% allowed.
    draws = model.sample(4000, random_seed=0)["posterior"]
    draws = np.hstack([variable.values.reshape(16_000, -1) for variable in draws.values()])
    summaries = {
        "closed form": model.summary(),
        "NUTS": {"mean": draws.mean(axis=0), "sd": draws.std(axis=0)},
    }
    if metadata["priors"]["coefficients"]["family"] == "flat":
        summaries["default prior"] = bm.LinearRegression().fit(X, y).summary()
    errors = {}
    for method, actual in summaries.items():
        errors[method, "mean"] = (
            np.abs(np.asarray(actual["mean"]) - expected["mean"]) / expected["sd"]
        ).max()
        errors[method, "sd"] = np.abs(np.asarray(actual["sd"]) / expected["sd"] - 1).max()
    return errors


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    print(pd.DataFrame({name: compute_nist_digits(directory, name) for name in NIST}).T.round(1))
    print(
        pd.DataFrame({name: compute_posteriordb_errors(directory, name) for name in POSTERIORDB})
        .T.round(3)
        .to_string()
    )
