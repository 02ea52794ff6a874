"""Run code in a Jupyter kernel."""

import os

import nbclient
import nbformat

# The first would hide figures. Under the second, a kernel ignores what compiled code writes.
_EXCLUDED_VARIABLES = ("MPLBACKEND", "PYTEST_CURRENT_TEST")


def run_cells(cells):
    """Run `cells` in a new kernel, and return the outputs of each."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    environment = {
        name: value for name, value in os.environ.items() if name not in _EXCLUDED_VARIABLES
    }
    nbclient.NotebookClient(notebook).execute(env=environment)
    return [cell.outputs for cell in notebook.cells]
