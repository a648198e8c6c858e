import re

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

# The other sample sets a key on import, which these tests must not need.
WITHOUT_A_KEY = """

@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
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


@runs("testing.md", "module-client")
def test_the_pages_tests_pass_under_pytest_with_no_key(sample, tmp_path):
    [inbox] = samples(ROOT / "docs/tutorial.md", "python setup=inbox")
    write_script(tmp_path / "inbox.py", inbox)
    (tmp_path / "classify.md").write_text("Label this ticket.")
    others = "\n".join(samples(ROOT / "docs/testing.md"))
    write_script(tmp_path / "test_inbox.py", sample)
    write_script(tmp_path / "test_support.py", others + WITHOUT_A_KEY)

    done = python("-m", "pytest", "-v", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    shown = re.findall(r"^def (test_\w+)", sample + others, re.MULTILINE)
    assert re.findall(r"::(test_\w+) PASSED", done.stdout) == shown
