"""The manual's pages and samples, for the tests that run them."""

import contextlib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from prefect.exceptions import ObjectNotFound

from tests.support.deployments import PATIENCE, deployment
from tests.support.pipelines import eventually, python, write_script

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    return [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]


def samples(page, info="python"):
    return [block.content for block in blocks(page) if block.info == info]


def runs(page, setup):
    """Gives a slow test, as `sample`, the block of that page that is marked `python setup=NAME`."""
    return lambda test: pytest.mark.slow(
        pytest.mark.parametrize("sample", [(page, f"python setup={setup}")], ids=[setup], indirect=True)(test)
    )


def opening(page):
    """The page's first sample, on which the later ones build."""
    return samples(ROOT / "docs" / page)[0]


def filled(source, placeholders):
    """A placeholder that is gone from the page fails the test, so no sample runs with an outside address."""
    for placeholder, value in placeholders.items():
        assert placeholder in source
        source = source.replace(placeholder, str(value))
    return source


def run_script(folder, *sources):
    done = python(write_script(folder / "sample.py", "\n".join(sources)), cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def keys(s3, bucket):
    return [found["Key"] for found in s3.list_objects_v2(Bucket=bucket).get("Contents", [])]


def deployed(name):
    with contextlib.suppress(ObjectNotFound):
        return deployment(name)


def crons(name):
    return [each.schedule.cron for each in eventually(lambda: deployed(name), PATIENCE).schedules]
