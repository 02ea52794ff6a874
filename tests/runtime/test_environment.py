import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import pytensor
import pytest
import threadpoolctl

import bayesmodels as bm
from bayesmodels.engine import nuts, problem
from bayesmodels.runtime import blocks
from bayesmodels.runtime.caches import prepare_cache
from tests import kernel
from tests.samples import SAMPLES

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")


def run_script(script, **options):
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", script], text=True, check=False, **options
    )


def read_until_closed(controller):
    output = b""
    with contextlib.suppress(OSError):  # Linux raises EIO once the terminal is closed
        while chunk := os.read(controller, 10_000):
            output += chunk
    os.close(controller)
    return output


@pytest.mark.slow
def test_closed_forms_do_not_import_slow_dependencies():
    script = """
import sys, bayesmodels as bm
print({"scipy.stats", "sklearn.metrics"} & set(sys.modules))
days = bm.datasets.tennis()
X, y = days.iloc[:, :4], days["PlayTennis"] == "Yes"
for model in bm.NaiveBayes(), bm.LinearRegression(), bm.LogisticRegression():
    model.fit(X, y).predict(X), model.summary(), model.sample(method="exact")
bm.compare_rates(bm.BetaBernoulli().fit(y, X["Wind"])), bm.NumberGame().fit([16]).predict_proba()
print({"pymc", "pytensor", "arviz", "matplotlib", "numba"} & set(sys.modules))
"""
    result = run_script(script, capture_output=True)
    assert result.stdout == "set()\nset()\n", result.stderr


@on_linux
@pytest.mark.slow
def test_check_is_silent_with_one_cpu_no_compiler_and_no_home(tmp_path):
    (tmp_path / "home").touch()  # a file, in which not even root can create a directory
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numba, bayesmodels as bm
print(bm.BetaBernoulli().fit([1, 1, 0]).check().passed)
"""
    minimal_environment = {
        "HOME": str(tmp_path / "home"),
        "PATH": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    result = run_script(script, env=minimal_environment, capture_output=True)
    assert (result.stdout, result.stderr) == ("True\n", "")


@on_linux
@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar():
    script = """
import time
from bayesmodels.runtime.progress import track_progress
print([time.sleep(0.3) or step for step in track_progress(range(6), 6, "Waiting")])
"""
    controller, terminal = os.openpty()
    result = run_script(
        script, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    assert result.stdout == "[0, 1, 2, 3, 4, 5]\n"
    assert b"Waiting" in read_until_closed(controller)
    assert run_script(script, capture_output=True).stderr == ""


@pytest.mark.slow
def test_a_notebook_shows_each_figure_once_and_keeps_no_progress():
    cells = [
        "import time, numpy as np, bayesmodels as bm; from matplotlib import pyplot",
        "bm.plots.risk([[0, 1], [1, 0]])",
        "figure = bm.plots.risk([[0, 1], [1, 0]])",
        "bm.plots.risk([[0, 1], [1, 0]], ax=pyplot.subplots()[1])",
        "figure",
        "for _ in bm.runtime.progress.track_progress(range(5), 5, 'Waiting'): time.sleep(0.4)",
        "from sklearn.model_selection import cross_val_score\n"
        "X = np.random.default_rng(0).normal(size=(60, 3))\n"
        "scores = cross_val_score(bm.LassoRegression(random_state=0), X[:, :2], X.sum(axis=1))",
    ]
    outputs = kernel.run_cells(cells)
    for cell_outputs in outputs[1:5]:
        assert ["image/png" in output.get("data", ()) for output in cell_outputs] == [True]
    assert len(outputs[5]) == 1
    assert all(output.get("data") == {"text/plain": ""} for output in outputs[5] + outputs[6])


def get_blas_thread_counts():
    return {
        pool["num_threads"]
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }


def test_blas_thread_limit_is_restored_when_callers_overlap():
    with threadpoolctl.threadpool_limits(2, "blas"):
        first, second = (blocks.map_blocks(lambda rows: rows, 100, 2**18) for _ in "12")
        next(first), next(second), list(first)
        assert get_blas_thread_counts() == {1}
        list(second)
        assert get_blas_thread_counts() == {2}


def test_a_workers_thread_limit_is_obeyed():
    def get_thread_id(_):
        threading.Event().wait(0.005)
        return threading.get_ident()

    with threadpoolctl.threadpool_limits(1):
        assert len(set(blocks.map_blocks(get_thread_id, 20, 2**18))) == 1


@pytest.mark.parametrize("name", ["coins", "regression", "finite"])
def test_results_do_not_depend_on_floatx(name):
    def compute_results():
        problem._build_graph.cache_clear()
        model = SAMPLES[name].fit()
        return model.find_map(), model.sample(random_seed=0)

    with pytensor.config.change_flags(floatX="float32"):
        single = compute_results()
        assert pytensor.config.floatX == "float32"
    assert all(
        actual.equals(expected) for actual, expected in zip(single, compute_results(), strict=True)
    )


def test_draws_at_the_maximum_tree_depth_warn_and_arviz_sees_them(monkeypatch):
    import arviz as az

    monkeypatch.setattr(nuts, "start_chains", functools.partial(nuts.start_chains, maxdepth=1))
    with pytest.warns(UserWarning, match="reached the maximum tree depth"):
        idata = SAMPLES["coins"].fit().sample(100, chains=2, random_seed=0)
    assert az.diagnose(idata, return_diagnostics=True)[1]["treedepth"]["n_max"] > 100


COMPILED_LOOP_SCRIPT = """
import numba, numpy as np, bayesmodels as bm
from scipy import sparse
counts = sparse.csr_array(np.ones((2000, 200)))
print(bm.MultinomialNB().fit(counts, np.arange(2000) % 2).predict_proba(counts[:1]))
"""


def double_number(number):
    return 2 * number


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("bytes_left", [0, 20])
def test_corrupt_cache_files_are_recompiled(tmp_path, monkeypatch, pattern, bytes_left):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def count_cache_hits():
        compiled = numba.cfunc("int64(int64)", cache=prepare_cache(double_number))(double_number)
        assert compiled.ctypes(4) == 8
        return compiled.cache_hits

    assert (count_cache_hits(), count_cache_hits()) == (0, 1)
    [path] = tmp_path.rglob(pattern)
    os.truncate(path, bytes_left)
    assert (count_cache_hits(), count_cache_hits()) == (0, 1)


@pytest.mark.slow
def test_loops_compile_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    unwritable_cache = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    result = run_script(
        COMPILED_LOOP_SCRIPT, env=os.environ | unwritable_cache, capture_output=True
    )
    assert result.stdout == "[[0.5 0.5]]\n", result.stderr


def fit_and_sample(successes):
    model = bm.BetaBernoulli().fit_counts(successes, 100)
    return float(model.find_map()["rate"]), model.sample(random_seed=0)["posterior"]["rate"].values


@pytest.mark.parametrize("workers", ["threads", "processes"])
@pytest.mark.slow
def test_workers_share_compiled_code_but_no_data(workers):
    counts = range(10, 90, 10)
    if workers == "threads":
        with ThreadPoolExecutor(4) as pool:
            parallel_results = list(pool.map(fit_and_sample, counts))
    else:
        parallel_results = joblib.Parallel(2)(map(joblib.delayed(fit_and_sample), counts))
    for successes, (mode, draws) in zip(counts, parallel_results, strict=True):
        assert mode == pytest.approx(successes / 100)
        assert (draws == fit_and_sample(successes)[1]).all()


@pytest.fixture
def default_sigint_handler():
    """Restore the SIGINT handler, which a shell's background jobs inherit as ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@on_linux
@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize("name", ["mixed", "finite"])
def test_ctrl_c_stops_the_sampler_and_leaves_the_model_usable(name):
    model = SAMPLES[name].fit()
    before = model.sample(random_seed=0)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.sample(500_000, chains=2)
    timer.join()
    assert model.sample(random_seed=0).equals(before)


FIRST_RUN_SCRIPT = """
import functools, sys, bayesmodels as bm
from bayesmodels.runtime import progress
progress.show_status = functools.partial(progress.show_status, delay=0)
X = [[row % 7, row % 5] for row in range(90)]
for model in bm.RobustRegression().fit(X, range(90)), bm.BetaBernoulli().fit([1, 0]):
    print([float(draws.sum()) for draws in model.sample(random_seed=0)["posterior"].values()])
print({"arviz", "matplotlib", "numba", "nutpie"} & set(sys.modules))
import nutpie
print(nutpie.ChainProgress.__name__)
"""


@on_linux
@pytest.mark.slow
def test_first_run_reports_compilation_and_matches_later_runs(tmp_path):
    empty_cache_environment = os.environ | {
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}",
        "TERM": "xterm",
    }
    controller, terminal = os.openpty()
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(read_until_closed, controller)
        first = run_script(
            FIRST_RUN_SCRIPT, env=empty_cache_environment, stdout=subprocess.PIPE, stderr=terminal
        )
        os.close(terminal)
    assert b"Compiling" in output.result()
    assert first.stdout.splitlines()[2:] == ["set()", "PyChainProgress"]
    assert (
        run_script(FIRST_RUN_SCRIPT, env=empty_cache_environment, capture_output=True).stdout
        == first.stdout
    )
