"""Reading what a run has published as a person would: rendered, and without its markup."""

import html
import re
from contextlib import contextmanager

import pytest
from markdown_it import MarkdownIt
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter
from prefect.settings import PREFECT_API_URL, temporary_settings

from prefect_agentcore.ui import _publisher
from tests.support.pipelines import eventually, published

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def text_of(rendered):
    return html.unescape(re.sub("<[^>]*>", "", rendered.replace("<br>", "\n")))


def plain(markdown):
    return text_of(MARKDOWN.render(markdown))


def artifacts(flow_run_id):
    with get_client(sync_client=True) as client:
        return client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [flow_run_id]}))


def report(run):
    return plain(published(run.id)["Run summary"])


def cards(run):
    """The text of the cards of its first flow run, by description."""
    found = {plain(name or "").strip(): text for name, text in published(run.id).items()}
    return {name: plain(text) for name, text in found.items() if name.startswith("Results of")}


def _section(run, heading, of):
    parts = re.split("<h[23]>(.*?)</h[23]>", MARKDOWN.render(published(run.id)[of]))
    return dict(zip(parts[1::2], parts[2::2], strict=True))[heading]


def section(run, heading, of="Run summary"):
    return text_of(_section(run, heading, of))


def rows(run, heading, of="Run summary"):
    """The cells of the tables under a heading."""
    lines = re.findall("<tr>(.*?)</tr>", _section(run, heading, of), re.DOTALL)
    found = [[text_of(cell) for cell in re.findall("<td>(.*?)</td>", line, re.DOTALL)] for line in lines]
    return [cells for cells in found if cells]


def commands_in(markdown):
    blocks = [token.content for token in MARKDOWN.parse(markdown) if token.info == "sh"]
    return "".join(blocks).splitlines()


def events(flow_run_ids, count):
    """Our events of these flow runs, oldest first, once `count` have been stored."""
    wanted = {
        "event": {"prefix": ["agentcore."]},
        "related": {"id": [f"prefect.flow-run.{each}" for each in flow_run_ids]},
        "order": "ASC",
    }

    def stored():
        with get_client(sync_client=True) as client:
            found = client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]
        return found if len(found) >= count else None

    return eventually(stored)


@contextmanager
def publishing_through(proxy):
    """Send the publisher's requests, and none of Prefect's own, through a proxy."""

    def proxied(**options):
        with temporary_settings({PREFECT_API_URL: f"{proxy.url}/api"}):
            return get_client(**options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_publisher, "get_client", proxied)
        yield
