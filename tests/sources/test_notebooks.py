import itertools
import linecache

import pytest

from prefect_agentcore import resume
from tests.support.projects import pipeline_file, stale

_numbers = itertools.count()

STEPS = pipeline_file("""
    @step
    def draft(ctx):
        return {"draft": [shout(PROMPT), SETTINGS.tone, STARTED]}
""")
CELLS = {
    "prompt": "PROMPT = 'one'",
    "helper": "def shout(text):\n    return text.upper() + MARK",
    "mark": "MARK = '!'",
    "tone": "TONE = 'dry'",
    "settings": "import types\nSETTINGS = types.SimpleNamespace(tone=TONE)",
    "clock": "import time\nSTARTED = time.time()",
}


@pytest.fixture
def notebook(project, monkeypatch):
    """Runs cells as IPython does: each has a file name of its own, which only `linecache` knows."""
    namespace = {"__name__": "__main__"}

    def run(*cells):
        for source in cells:
            name = f"<cell-{next(_numbers)}>"
            monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
            exec(compile(source, name, "exec"), namespace)
        return namespace.get("main")

    monkeypatch.setenv("BROKEN", "1")
    with pytest.raises(AssertionError, match="broken"):
        run(*CELLS.values(), STEPS)()
    monkeypatch.delenv("BROKEN")
    return run


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["PROMPT = 'two'"], "PROMPT"),
        (["PROMPT += ' more'"], "PROMPT"),
        (["MARK = '?'"], "MARK"),
        (["SETTINGS.tone = 'warm'"], "SETTINGS"),
        (["TONE = 'warm'", CELLS["settings"]], "TONE"),
        (["TONE = 'warm'"], None),
        ([*CELLS.values(), "OTHER = 1"], None),
    ],
)
def test_what_counts_is_the_cells_that_made_what_the_step_uses(notebook, cells, cause):
    run = resume(notebook(*cells), "last")
    assert stale(run) == ({"draft": f"{cause} changed"} if cause else {})
