"""Run the notebooks, and write each as a page of the manual with its outputs.

    uv run tools/render_notebooks.py [examples/notebooks/name.ipynb ...]

The graphs of PyMC models need Graphviz's `dot` program.
"""

import base64
import io
import os
import re
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted(ROOT.glob("examples/notebooks/*.ipynb"))
PAGE_DIRECTORY = ROOT / "docs" / "notebooks"


def format_source(cell: nbformat.NotebookNode) -> str:
    """Convert a cell's source to Markdown."""
    if cell.cell_type == "code":
        # A final semicolon only hides a cell's value, and ruff removes it from Markdown.
        return f"```python\n{cell.source.removesuffix(';')}\n```"
    return cell.source.replace(".ipynb)", ".md)")


def format_output(output: nbformat.NotebookNode, image_stem: Path) -> str:
    """Convert an output to Markdown, and save any image as `image_stem` with its suffix."""
    data = output.get("data", {})
    if "image/png" in data:
        image = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB")
        image.quantize(method=Image.Quantize.FASTOCTREE).save(f"{image_stem}.png", optimize=True)
        return f"![The figure of the code above]({image_stem.parent.name}/{image_stem.name}.png)"
    if "image/svg+xml" in data:
        image_stem.with_suffix(".svg").write_text(data["image/svg+xml"], encoding="utf-8")
        return f"![The graph of the model]({image_stem.parent.name}/{image_stem.name}.svg)"
    if "text/latex" in data:
        return f"$$\n{data['text/latex'].strip('$')}\n$$"
    if table := re.search(r"<table[^>]*>(.*)</table>", data.get("text/html", ""), re.DOTALL):
        cells = re.sub(r">\s+<", "><", table[1].strip())
        return f'<div class="notebook-table"><table>{cells}</table></div>'
    text = (output.get("text") or data.get("text/plain", "")).rstrip()
    return text and f"```text\n{text}\n```"


def render_notebook(path: Path) -> None:
    """Run one notebook, and replace its page and its images."""
    notebook, directory = nbformat.read(path, as_version=4), PAGE_DIRECTORY / path.stem
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    nbclient.NotebookClient(notebook, coalesce_streams=True).execute(env=environment)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    parts = [
        f"<!-- Generated from {path.relative_to(ROOT).as_posix()} by {Path(__file__).name}. -->"
    ]
    for cell in notebook.cells:
        parts.append(format_source(cell))
        for index, output in enumerate(cell.get("outputs", ())):
            parts.append(format_output(output, directory / f"{cell.execution_count}-{index}"))
    directory.with_suffix(".md").write_text(
        "\n\n".join(filter(None, parts)) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    if not shutil.which("dot"):
        sys.exit("The program dot was not found. Install Graphviz.")
    for notebook_path in [Path(name).resolve() for name in sys.argv[1:]] or NOTEBOOKS:
        render_notebook(notebook_path)
