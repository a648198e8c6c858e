import pytest

from prefect_agentcore.cli import main
from tests.support.manual import ROOT, opening, run_script, runs, samples
from tests.support.pipelines import python, write_script
from tests.support.provider_stub import ProviderStub

RECORD = """
from prefect_agentcore import RunWaiting, resume

try:
    support("Where is my refund?")
except RunWaiting:
    resume(support, "last", answers={"send": True})
"""


@runs("testing.md", "recorded")
def test_a_recorded_run_is_replayed_and_an_edit_shows_as_the_page_says(sample, prefect_server, tmp_path):
    pipeline = opening("testing.md")
    with pytest.MonkeyPatch.context() as patch, ProviderStub("Your refund is on its way.") as stub:
        stub.use(patch)
        run_script(tmp_path, pipeline, RECORD)
    assert main(["export", "last", str(tmp_path / "tests/recorded/refund.json")]) == 0
    run_script(tmp_path, pipeline, sample, "test_the_refund_ticket()")

    edited = "\n".join([pipeline.replace("in one line", "politely"), sample, "test_the_refund_ticket()"])
    [shown] = samples(ROOT / "docs/testing.md", "text")
    assert shown in python(write_script(tmp_path / "sample.py", edited), cwd=tmp_path).stderr
