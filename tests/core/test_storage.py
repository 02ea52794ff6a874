import json
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from tests.samples import SAMPLES, assert_same_model


@pytest.fixture
def saved_path(tmp_path):
    path = tmp_path / "model.bm"
    SAMPLES["mixed"].fit().save(path)
    return path


def rewrite_archive(path, edit, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        document, numbers = json.loads(archive.read("model.json")), archive.read("numbers.bin")
    edit(document)
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("numbers.bin", numbers)


@pytest.mark.parametrize(
    "labels", [[1, 2], [False, True], ["$10_$20/é", "1"], [(1, "a"), (2, "b")], [1, "one"]], ids=str
)
def test_labels_keep_their_types(labels, tmp_path):
    X = pd.DataFrame({3: pd.Series(labels, dtype="category"), ("a", 1): [0.5, 2.5]})
    bm.NaiveBayes(kinds={("a", 1): "gaussian"}).fit(X, pd.Series(labels)).save(tmp_path / "nb")
    assert repr(bm.load(tmp_path / "nb").predict(X).tolist()) == repr(labels)
    bm.BetaBernoulli().fit_counts(dict.fromkeys(labels, 1), 2).save(tmp_path / "coin")
    assert repr(bm.load(tmp_path / "coin").labels_.tolist()) == repr(labels)


def test_settings_of_every_form_round_trip(tmp_path):
    sample = SAMPLES["regression"]
    model = bm.LinearRegression(
        prior_scale=pd.Series({"a": np.inf, "b": 1, "colour": 2}), prior_mean=np.arange(3.0)
    )
    model.fit(sample.X, sample.y).set_params(prior_mean=99).save(tmp_path / "model")
    assert_same_model(bm.load(tmp_path / "model"), model, tolerance=0)


def test_every_truncation_and_a_flipped_bit_are_rejected(saved_path):
    original = saved_path.read_bytes()
    flipped = bytearray(original)
    flipped[len(original) - 400] ^= 1
    for content in [*(original[:size] for size in range(0, len(original), 97)), flipped]:
        saved_path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            bm.load(saved_path)


def test_a_pickle_is_rejected_and_not_run(tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "model").write_bytes(pickle.dumps(CreatesDirectory()))
    with pytest.raises(ValueError, match="not a saved bayesmodels model"):
        bm.load(tmp_path / "model")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(version=5), "newer bayesmodels"),
        (lambda d: d.update(version=0), "no format version 0"),
        (lambda d: d.update(format="other"), "not a saved"),
        (lambda d: d.update(model="Path"), "not a saved"),
        (lambda d: d.update(model="LinearRegression", settings={"dict": [[], []]}), "not a saved"),
        (lambda d: d.update(statistics={"record": ["Popen", {}]}), "not a saved"),
        (lambda d: d.update(statistics={"array": ["<f8", 0, [10**7, 10**7]]}), "damaged"),
        (lambda d: d.update(more={"array": ["<f8", 0, [2]]}), "arrays overlap"),
        (
            lambda d: d["statistics"]["record"][1]["labels"]["record"][1].update(
                values={"tuple": []}
            ),
            "do not match",
        ),
    ],
)
def test_foreign_newer_and_inconsistent_files_are_rejected(saved_path, edit, message):
    rewrite_archive(saved_path, edit)
    with pytest.raises(ValueError, match=message):
        bm.load(saved_path)


def test_a_compressed_file_cannot_expand_in_memory(saved_path):
    rewrite_archive(saved_path, lambda document: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        bm.load(saved_path)


def test_a_failed_save_leaves_the_previous_file(saved_path):
    previous = saved_path.read_bytes()
    model = bm.NaiveBayes().fit([[1], [2]], pd.Series([b"one", b"two"]))
    with pytest.raises(TypeError, match="bytes"):
        model.save(saved_path)
    assert saved_path.read_bytes() == previous
    assert list(saved_path.parent.iterdir()) == [saved_path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.slow
def test_a_save_that_is_killed_while_writing_leaves_the_previous_file(saved_path):
    script = (
        "import resource, signal, sys, numpy as np, bayesmodels as bm;"
        "model = bm.MultinomialNB().fit(np.ones((2, 50_000)), [0, 1]);"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000));"
        "model.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, saved_path], check=False).returncode < 0
    assert_same_model(bm.load(saved_path), SAMPLES["mixed"].fit(), tolerance=0)


def test_a_prior_by_numpy_date_is_saved(tmp_path):
    days = np.array(["2024-03-01", "2024-03-02"], dtype="datetime64[D]")
    model = bm.BetaBernoulli(dict(zip(days, [2, 5], strict=True))).fit([1, 0], days.tolist())
    model.save(tmp_path / "days.bm")
    rates = bm.load(tmp_path / "days.bm").estimate("mean")["rate"]
    np.testing.assert_allclose(rates, [3 / 4, 5 / 7])


def test_a_path_may_start_at_the_home_directory(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    SAMPLES["coin"].fit().save("~/model.bm")
    assert (tmp_path / "model.bm").is_file()
    assert_same_model(bm.load("~/model.bm"), SAMPLES["coin"].fit(), tolerance=0)


@pytest.mark.parametrize("zone", ["Europe/Paris", "UTC", "+02:00", None])
def test_time_labels_keep_their_zone_and_precision(zone, tmp_path):
    # In Paris these span the change to summer time.
    times = pd.date_range("2024-03-30 00:00:00.000000001", periods=3, freq="D", tz=zone)
    model = bm.BetaBernoulli(pd.Series([1, 2, 3], times)).fit([1, 0, 1], times)
    model.save(tmp_path / "model.bm")
    loaded = bm.load(tmp_path / "model.bm")
    pd.testing.assert_index_equal(loaded.labels_, model.labels_)
    pd.testing.assert_index_equal(loaded.alpha.index, pd.DatetimeIndex(times, freq=None))
    assert_same_model(loaded.partial_fit([1, 1, 0], times), model.partial_fit([1, 1, 0], times))
