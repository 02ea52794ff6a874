"""Peers in R, such as rstanarm, timed inside R on the same table. `Rscript` must be on the PATH."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

SCRIPT = """
suppressMessages(library({package}))
options(mc.cores = {cores})
data <- read.csv("data.csv", stringsAsFactors = TRUE)
seconds <- numeric({repeats})
for (i in seq_along(seconds)) seconds[i] <- system.time(fit <- {call})[["elapsed"]]
result <- {result}
writeLines(dimnames(result)[[3]], "names.txt")
writeBin(c(median(seconds), dim(result), result), "numbers.bin")
"""


class RFit(NamedTuple):
    """The median seconds of a call, and its last draws by R's names, with axes (chain, draw)."""

    seconds: float
    draws: dict


@functools.cache
def has_package(package):
    """Return whether R and its package `package` are installed."""
    command = ["Rscript", "-e", f"stopifnot(nzchar(system.file(package = '{package}')))"]
    return bool(shutil.which("Rscript")) and not subprocess.call(command, stderr=subprocess.DEVNULL)


def fit_in_r(call, frame: pd.DataFrame, *, package="rstanarm", repeats=1, result="as.array(fit)"):
    """Run a call such as `stan_glm(y ~ ., data = data, refresh = 0)` in a new R process.

    `result` is R code that converts `fit` to an array with axes (draw, chain, named parameter).
    """
    script = SCRIPT.format(
        package=package, cores=joblib.cpu_count(), repeats=repeats, call=call, result=result
    )
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        frame.to_csv(directory / "data.csv", index=False)
        (directory / "fit.R").write_text(script)
        subprocess.run(["Rscript", "fit.R"], cwd=directory, check=True, stdout=subprocess.DEVNULL)
        numbers = np.fromfile(directory / "numbers.bin")
        names = (directory / "names.txt").read_text().splitlines()
    draws = numbers[4:].reshape(numbers[3:0:-1].astype(int))
    return RFit(numbers[0], dict(zip(names, draws, strict=True)))
