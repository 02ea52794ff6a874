"""Timing of the library against a peer, printed as Markdown tables."""

import statistics
import time

import numpy as np


def print_header(*titles):
    """Print the header of a Markdown table."""
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(cells) + " |", flush=True)


def format_duration(seconds):
    """Format seconds in s, ms or µs."""
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1 or unit == "µs":
            return f"{seconds * scale:.3g} {unit}"


def measure_seconds(function, call_count=1):
    """Return the mean seconds per call, and the last result."""
    started = time.perf_counter()
    for _ in range(call_count):
        result = function()
    return (time.perf_counter() - started) / call_count, result


def compare_timings(
    title,
    run_library,
    run_peer,
    check_agreement,
    target,
    *,
    repeats=5,
    call_count=1,
    count_output=None,
    delay=0,
):
    """Time both functions alternately, and print the ratio of their medians.

    The first round is a warm-up. `check_agreement(result, peer_result)` must raise if they differ.
    With `count_output`, the ratio is of `count_output(result)` per second. A `delay` in seconds
    before each call lets the other function's threads stop busy-waiting.
    """
    seconds, rates = ([], []), ([], [])
    for _ in range(1 + repeats):
        results = []
        for side, function in enumerate((run_library, run_peer)):
            time.sleep(delay)
            elapsed, result = measure_seconds(function, call_count)
            results.append(result)
            seconds[side].append(elapsed)
            rates[side].append((count_output(result) if count_output else 1) / elapsed)
        check_agreement(*results)
    ratio = statistics.median(rates[0][1:]) / statistics.median(rates[1][1:])
    print_comparison(title, *(statistics.median(side[1:]) for side in seconds), target, ratio)


def print_comparison(title, seconds, peer_seconds, target, ratio=None):
    """Print a row under `print_comparison_header`. `ratio` defaults to that of the seconds."""
    ratio = peer_seconds / seconds if ratio is None else ratio
    verdict = f"{target}x" + ("" if ratio >= target else " (missed)")
    print_row(
        title, format_duration(seconds), format_duration(peer_seconds), f"{ratio:.1f}x", verdict
    )


def print_comparison_header():
    """Print the header of a table of comparisons."""
    print_header("Operation; peer", "bayesmodels", "Peer", "Ratio", "Target")


def create_tolerance_check(tolerance):
    """Return a function that asserts that two results agree within the absolute `tolerance`."""
    return lambda actual, expected: np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance
    )
