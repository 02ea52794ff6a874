"""Rewrite the manual's outputs and figures from the pages' own code.

    uv run tools/render_docs.py [docs/page.md ...]

A page's Python blocks run in order, as one script. Just below a block, a `text` block shows what
it prints, and images show the figures that it draws. The gallery's images come from the examples.
"""

import contextlib
import io
import re
import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GALLERY = ROOT / "docs" / "examples.md"
_IMAGE = r"!\[[^\]]*\]\(([^)]+)\)"
_BLOCK = re.compile(
    r"^```python\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n```text\n(?P<output>(?:(?!```).*\n)*)```\n)?"
    rf"(?P<images>(?:\n*{_IMAGE}\n)*)",
    re.MULTILINE,
)


class BlockResult(NamedTuple):
    """The output and the figures of one code block."""

    block: re.Match[str]
    printed: str
    figures: list[Figure]

    @property
    def images(self) -> list[str]:
        """The paths of the images below the block."""
        return re.findall(_IMAGE, self.block["images"])


def run_page(page: Path) -> Iterator[BlockResult]:
    """Run the blocks in order, in a temporary directory."""
    variables = {"__name__": "page"}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for block in _BLOCK.finditer(page.read_text(encoding="utf-8")):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(block["code"], page.name, "exec"), variables)
            lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
            yield BlockResult(block, lines, [plt.figure(number) for number in plt.get_fignums()])
            plt.close("all")


def render_page(page: Path) -> None:
    """Rewrite one page's outputs and figures."""
    text, parts, position = page.read_text(encoding="utf-8"), [], 0
    for result in run_page(page):
        if result.block["output"] is not None:
            start, end = result.block.span("output")
            parts, position = [*parts, text[position:start], result.printed], end
        for index, image in enumerate(result.images):
            result.figures[index].savefig(page.parent / image, dpi=100, bbox_inches="tight")
    page.write_text("".join([*parts, text[position:]]), encoding="utf-8")


def render_gallery() -> None:
    """Run the examples, and copy the figures that the gallery shows."""
    for script in sorted(ROOT.glob("examples/*.py")):
        runpy.run_path(str(script), run_name="__main__")
        plt.close("all")
    for image in re.findall(_IMAGE, GALLERY.read_text(encoding="utf-8")):
        shutil.copy(ROOT / "examples" / "output" / Path(image).name, GALLERY.parent / image)


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if page == GALLERY:
            render_gallery()
        else:
            render_page(page)
