"""Past a limit, the error is raised before any large allocation, so it fits a memory cap."""

import subprocess
import sys

import pytest

PRELUDE = """
import resource, numpy as np, pandas as pd, bayesmodels as bm
from scipy import sparse

ids = pd.DataFrame({"customer": np.arange(60_000).astype(str).astype(object) + "th"})
codes = pd.DataFrame(np.arange(6000).reshape(-1, 6) % 997, columns=list("abcdef"))
x, y = np.random.default_rng(0).normal(size=(60_000, 1)), np.arange(60_000) % 2
words = sparse.random_array((60_000, 100_000), density=1e-5, rng=0, format="csr")
text, line = bm.MultinomialNB().fit(words, y), bm.LinearRegression().fit(x, y)
draws = line.sample(method="exact")
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 500_000_000,) * 2)

def get_error_message(call):
    try:
        call()
    except ValueError as error:
        return str(error)
"""
EXPECTED_PHRASES = {
    "bm.LinearRegression().fit(ids, y)": ("'customer'", "design columns", "identifier"),
    "bm.LinearRegression().fit(words, y)": ("design columns", "fewer columns"),
    "bm.NaiveBayes(joint=[list('abcdef')]).fit(codes, y[:1000])": (
        "'a', 'b'",
        "table cells",
        "joint groups smaller",
    ),
    "bm.NaiveBayes().fit(ids, np.arange(60_000))": ("'customer'", "table cells"),
    "bm.MultinomialNB().fit(words, np.arange(60_000))": ("60,000 classes", "table cells"),
    "bm.NumberGame(max_number=100_000).fit([1])": ("hypotheses", "limit"),
    "text.sample(10)": ("NUTS parameters", 'method="exact"'),
    "text.sample(method='exact')": ("bytes of draws", "fewer draws"),
    "line.attach_data(draws, x, y)": ("60,000 rows", "sample of the rows"),
    "text.explain(words)": ("bytes", "fewer rows"),
    "text.to_pymc(words, y)": ("row-by-row", "fewer rows"),
    "bm.BetaBernoulli().fit_counts(3e9, 1e10).loo()": ("every trial", "limit"),
}


@pytest.fixture(scope="module")
def messages():
    if sys.platform != "linux":
        pytest.skip("the memory cap needs Linux")
    script = PRELUDE + "".join(
        f"print(get_error_message(lambda: {call}))\n" for call in EXPECTED_PHRASES
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return dict(zip(EXPECTED_PHRASES, result.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("call", EXPECTED_PHRASES)
def test_limit_error_names_the_cause_and_the_remedy(messages, call):
    assert all(part in messages[call] for part in EXPECTED_PHRASES[call]), messages[call]
