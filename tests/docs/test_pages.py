"""Every Python sample in the docs runs, and every link between them leads somewhere."""

import re
from pathlib import Path

import pytest

from tests.support.manual import PAGES, blocks, run_script, samples


def test_every_python_block_is_run_by_a_test():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    tested = re.findall(r'^@runs\("(.+)", "(.+)"\)', tests, re.MULTILINE)
    marked = [
        (page.name, block.info)
        for page in PAGES
        for block in blocks(page)
        if block.info != "python" and re.match(r"\W*i?py", block.info, re.IGNORECASE)
    ]
    assert sorted(marked) == sorted((page, f"python setup={setup}") for page, setup in tested)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.name)
def test_a_pages_samples_run_as_one_script(page, prefect_server, tmp_path):
    run_script(tmp_path, *samples(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                target
            )
