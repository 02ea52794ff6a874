"""The Python blocks of each page run, in order, as one script."""

import re
from collections import Counter

import pytest

import bayesmodels as bm
from bayesmodels.runtime import limits
from tools.render_docs import PAGES, ROOT, run_page

TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in TEXTS[page]], ids=lambda page: page.name
)
def test_code_blocks_print_the_documented_output(page):
    block_count = output_count = 0
    for result in run_page(page):
        block_count += 1
        if (expected := result.block["output"]) is not None:
            output_count += 1
            assert expected.split() == result.printed.split()
        assert len(result.images) <= len(result.figures)
        assert all((page.parent / image).is_file() for image in result.images)
    assert (block_count, output_count) == (
        TEXTS[page].count("```python"),
        TEXTS[page].count("```text"),
    )


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\((docs/[\w-]+\.md)", TEXTS[PAGES[0]]))
    assert linked == {f"docs/{page.name}" for page in PAGES[1:]}


def test_the_sites_navigation_lists_every_page():
    listed = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text(encoding="utf-8"))
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert sorted(listed) == sorted(pages)


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert sorted(re.findall(r"::: bayesmodels\.(\w+)", text)) == sorted([*bm.__all__, "plots"])


def test_the_limits_page_documents_each_limit():
    factors = {"": 1, " million": 1e6, " GB": 1e9}
    rows = re.findall(r"^\|[^|]+\|([^|]+)\|", TEXTS[ROOT / "docs" / "limits.md"], re.MULTILINE)
    documented = Counter(
        float(number.replace(",", "")) * factors[unit]
        for number, unit in re.findall(r"(\d[\d,]*(?:e-?\d+)?)( million| GB|)", ";".join(rows))
    )
    enforced = Counter(x.maximum for x in vars(limits).values() if isinstance(x, limits.Limit))
    assert not enforced - documented


def test_each_figure_appears_once():
    shown = [name for text in TEXTS.values() for name in re.findall(r"images/([\w-]+\.png)", text)]
    assert sorted(shown) == sorted(image.name for image in ROOT.glob("docs/images/*.png"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_name_an_existing_page_and_heading(page):
    for path, anchor in re.findall(r"\]\(([\w/-]+\.md)?(?:#([\w-]+))?\)", TEXTS[page]):
        text = (page.parent / path if path else page).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.+)", text, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"
