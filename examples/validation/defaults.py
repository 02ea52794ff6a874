"""Default models on held-out rows of real tables, beside their peers.

Run `python -m examples.validation.defaults [FAMILY] [--quick]`.
"""

import argparse
import importlib

FAMILIES = ("regression", "classification", "logistic", "counts", "families")


def main() -> None:
    """Print the scores of each family."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", nargs="?", choices=FAMILIES, help="by default, all")
    parser.add_argument("--quick", action="store_true", help="only the tables that the tests run")
    arguments = parser.parse_args()
    for name in [arguments.family] if arguments.family else FAMILIES:
        family = importlib.import_module(f"examples.validation.defaults_{name}")
        table = family.compute_scores(family.QUICK if arguments.quick else family.TABLES)
        table["unseen"] = table.index.isin(list(family.UNSEEN))
        print(f"{name.capitalize()}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
