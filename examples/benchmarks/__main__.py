"""Run the benchmarks: python -m examples.benchmarks [GROUP ...]. Run nothing else meanwhile."""

import argparse
import importlib

GROUPS = [
    "sampling",
    "first_run",
    "closed_form",
    "linear",
    "classifiers",
    "formulas",
    "glm",
    "families",
    "scaling",
    "growth",
    "methods",
    "partitions",
    "tall",
    "experiments",
    "multilevel",
    "group_terms",
    "sparse",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", choices=GROUPS, help="by default, all of them")
    for group in parser.parse_args().groups or GROUPS:
        importlib.import_module(f"examples.benchmarks.{group}").main()
        print()
