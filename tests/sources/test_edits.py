"""Edits to a project of several modules: each makes exactly the right steps stale, and is named."""

import shutil

import pytest

from prefect_agentcore import open_run
from prefect_agentcore.runs import record_of
from tests.support.projects import ProjectFolder, pipeline_file, stale

STEPS = """
from dataclasses import dataclass
from functools import partial

import agents
import loaders
import prompts
import tools
from app import shared
from app.text import shout
from constants import *
from kinds.deep.rules import RULES
from prompts import FAREWELL as BYE

@step
def constant(ctx):
    return {"constant": prompts.TRIAGE}

@step
def aliased(ctx):
    return {"aliased": BYE}

@step
def helper(ctx):
    return {"helper": shout("x")}

@step
def reexported(ctx):
    return {"reexported": shared()}

@step
def starred(ctx):
    return {"starred": [LIMIT, NOTES]}

@step
def namespaced(ctx):
    return {"namespaced": RULES}

@step
def late(ctx):
    from lazy import NOTE
    return {"late": NOTE}

@step
def dynamic(ctx):
    import importlib
    return {"dynamic": importlib.import_module("plug" + "in").TEXT}

@step
def agent(ctx):
    return {"agent": agents.writer.run_sync("Go.").output}

@step
def registered(ctx):
    return {"registered": tools.HANDLERS["first"]()}

@step
def at_import(ctx):
    return {"at_import": [prompts.STYLE, prompts.SHEET]}

@step
def direct(ctx):
    return {"direct": loaders.read("direct")}

@step(for_each="names")
def each(ctx):
    return loaders.read(ctx.item)

@step
def cached(ctx):
    return {"cached": loaders.cached("cached")}

@step(after=cached)
def cached_again(ctx):
    return {"cached_again": loaders.cached("cached")}

@step
def by_hand(ctx):
    return {"by_hand": loaders.remembered("hand")}

@step(after=by_hand)
def by_hand_again(ctx):
    return {"by_hand_again": loaders.remembered("hand")}

@step
def jinja(ctx):
    return {"jinja": loaders.letters.get_template("letter.j2").render()}

@step
def jinja_too(ctx):
    return {"jinja_too": loaders.render("letter.j2")}

@step
def other_jinja(ctx):
    return {"other_jinja": loaders.pages.get_template("page.j2").render()}

@step
def threaded(ctx):
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor() as pool:
        return {"threaded": list(pool.map(Path.read_text, [Path("data/threaded.txt")]))}

@step(watch=["!logs/**"])
def left_out(ctx):
    names = [".env", "logs/today.txt", ".cache/page.txt", "keys/server.pem", "env/lib/data.txt"]
    return {"left_out": len([Path(name).read_text() for name in names])}

@step
def optional_file(ctx):
    try:
        return {"optional_file": Path("override.md").read_text()}
    except FileNotFoundError:
        return None

@step
def with_deps(ctx):
    return {"with_deps": ctx.deps}

@step
def clocked(ctx):
    return {"clocked": [prompts.STARTED, prompts.SALT, prompts.ROOT.name]}

@dataclass(frozen=True)
class Options:
    depth: int
    tags: frozenset

def make(name, options, folder):
    return step(lambda ctx: {name: [options.depth, folder.name]}, name=name)

def ask(name, who):
    return step(lambda ctx: {name: who.run_sync("Go.").output}, name=name)

frozen = make("frozen", Options(int(os.environ.get("DEPTH", 1)), frozenset("abc")), prompts.ROOT / "data")
handed = ask("handed", agents.critic)

def built(name, prompt):
    inner = agents.Agent(agents.TestModel(), instructions=prompt)
    return step(lambda ctx: {name: inner.run_sync("Go.").output}, name=name)

def configured(name, config, retries=0):
    return step(lambda ctx: {name: config["prompt"]}, name=name, retries=retries)

def dated(name, when):
    return step(lambda ctx: {name: str(when)}, name=name)

class Classifier:
    def __init__(self, prompt):
        self.agent = agents.Agent(agents.TestModel(), instructions=prompt)

    def run(self, ctx):
        return {"method": self.agent.run_sync("Go.").output}

from_text = built("from_text", prompts.GIVEN)
inline = ask("inline", agents.Agent(agents.TestModel(), instructions=Path("prompts/inline.md").read_text()))
from_dict = configured("from_dict", {"prompt": prompts.IN_A_DICT}, retries=1)
method = step(Classifier(prompts.FOR_A_CLASS).run, name="method")
stamped = dated("stamped", (prompts.NOW, prompts.RUN_ID))

@step(for_each="names", concurrency=1)
def filled(ctx):
    return loaders.question(ctx.item)
"""

FILES = {
    "pipeline.py": pipeline_file(STEPS, "deps=loaders.make_deps"),
    "prompts.py": """
        import datetime, uuid
        import random, time
        from pathlib import Path

        ROOT = Path(__file__).parent
        STARTED = time.time()
        SALT = random.random()
        NOW, RUN_ID = datetime.datetime.now(), uuid.uuid4()
        GIVEN = "Given."
        IN_A_DICT = "In a dict."
        FOR_A_CLASS = "For a class."
        TONE = "kindly"
        TRIAGE = f"Sort the ticket, {TONE}."
        FAREWELL = "Goodbye."
        UNUSED = "Nobody reads this."
        STYLE = (ROOT / "prompts/style.md").read_text()
        with open(ROOT / "prompts/sheet.md") as file:
            SHEET = file.read()
        with open(ROOT / "prompts/unused.md") as file:
            NOT_READ = file.read()

        def unrelated():
            return "one"
    """,
    "constants.py": "LIMIT = 3\nOTHER = 4\nNOTES = []\n\ndef remember(note):\n    NOTES.append(note)\n",
    "lazy.py": "from pathlib import Path\nNOTE = 'late' + Path('prompts/late.md').read_text()\nSPARE = 1\n",
    "plugin.py": "TEXT = 'plugged'\n",
    "app/__init__.py": "from .common import shared\n",
    "app/common.py": "def shared():\n    return 'shared'\n\ndef spare():\n    return 'spare'\n",
    "app/text.py": '''
        from . import marks

        def shout(text):
            """Makes it loud."""
            # The marks come last.
            return text.upper() + marks.Marks().end()
    ''',
    "app/marks.py": "class Marks:\n    def end(self):\n        return '!'\n\nclass Spare:\n    size = 1\n",
    "kinds/deep/rules.py": """
        RULES = ["first"]
        RULES.append("appended")
        for extra in ("looped",):
            RULES.append(extra)

        if __name__ == "__main__":
            RULES.append("script")
    """,
    "agents.py": """
        import logging, os
        from pydantic_ai import Agent
        from pydantic_ai.models.test import TestModel

        logging.info("loading")
        writer = Agent(TestModel(model_name=os.environ.get("LLM", "small")), instructions="Write.")
        critic = Agent(TestModel(), instructions="Find faults.")
        idle = Agent(TestModel(), instructions="Wait.")
    """,
    "tools.py": '''
        from agents import critic, idle, writer
        from constants import remember

        HANDLERS = {}

        def register(function):
            HANDLERS[function.__name__] = function
            return function

        @register
        def first():
            return "handled"

        @writer.tool_plain
        def count() -> int:
            """Counts the words."""
            return 41

        @idle.tool_plain
        def rest() -> int:
            return 7

        def equip(agent):
            @agent.tool_plain
            def weigh() -> int:
                return 100

        def measure() -> int:
            return 200

        equip(writer)
        for tool in (measure,):
            writer.tool_plain(tool)
        remember("noted")
    ''',
    "loaders.py": """
        from functools import lru_cache
        from pathlib import Path

        from jinja2 import Environment, FileSystemLoader

        HERE = Path(__file__).parent
        letters = Environment(loader=FileSystemLoader(HERE / "letters"))
        pages = Environment(loader=FileSystemLoader(HERE / "pages"))
        _seen = {}
        _questions = {}

        def read(name):
            return (HERE / "prompts" / f"{name}.md").read_text()

        @lru_cache
        def cached(name):
            return read(name)

        def remembered(name):
            if name not in _seen:
                _seen[name] = read(name)
            return _seen[name]

        def question(name):
            if not _questions:
                _questions.update(dict.fromkeys("ab", read("questions")))
            return _questions[name]

        def render(name):
            return letters.get_template(name).render()

        def make_deps():
            return "made" + read("deps")
    """,
    "letters/letter.j2": "v1 {% include 'footer.j2' %}",
    "env/pyvenv.cfg": "",
    **dict.fromkeys(
        [
            *(f"prompts/{name}.md" for name in ["style", "sheet", "unused", "late", "direct", "a", "b"]),
            *(f"prompts/{name}.md" for name in ["cached", "hand", "deps", "inline", "questions"]),
            *["letters/footer.j2", "letters/never.j2", "pages/page.j2", "data/threaded.txt", "README.md"],
            *[".env", "logs/today.txt", ".cache/page.txt", "keys/server.pem", "env/lib/data.txt"],
        ],
        "v1",
    ),
}

MUST_BE_STALE = [
    ("prompts.py", "Sort the", "File the", ["constant"], "prompts.TRIAGE"),
    ("prompts.py", "kindly", "sternly", ["constant"], "prompts.TONE"),
    ("prompts.py", "Goodbye.", "Farewell.", ["aliased"], "prompts.FAREWELL"),
    ("pipeline.py", "FAREWELL as BYE", "UNUSED as BYE", ["aliased"], "BYE"),
    ("app/text.py", "upper", "lower", ["helper"], "app.text.shout"),
    ("app/marks.py", "'!'", "'?'", ["helper"], "app.marks.Marks"),
    ("app/common.py", "'shared'", "'split'", ["reexported"], "app.common.shared"),
    ("constants.py", "LIMIT = 3", "LIMIT = 5", ["starred"], "constants.LIMIT"),
    ("kinds/deep/rules.py", "appended", "added", ["namespaced"], "rules.RULES"),
    ("kinds/deep/rules.py", "looped", "repeated", ["namespaced"], "rules.RULES"),
    ("lazy.py", "'late'", "'later'", ["late"], "lazy.NOTE"),
    ("prompts/late.md", "v1", "v2", ["late"], "prompts/late.md"),
    ("plugin.py", "plugged", "unplugged", ["dynamic"], "plugin.py"),
    ("agents.py", "Write.", "Write well.", ["agent"], "agents.writer"),
    ("agents.py", "Find faults.", "Praise.", ["handed"], "agents.critic"),
    ("tools.py", "41", "42", ["agent"], "what tools adds to agents.writer"),
    ("tools.py", "the words", "the lines", ["agent"], "the docstring of what tools adds to agents.writer"),
    ("tools.py", "handled", "dropped", ["registered"], "tools.first, what tools adds to tools.HANDLERS"),
    ("prompts/style.md", "v1", "v2", ["at_import"], "prompts/style.md"),
    ("prompts/sheet.md", "v1", "v2", ["at_import"], "prompts/sheet.md"),
    ("prompts/direct.md", "v1", "v2", ["direct"], "prompts/direct.md"),
    ("prompts/b.md", "v1", "v2", ["each"], "prompts/b.md"),
    ("prompts/cached.md", "v1", "v2", ["cached"], "prompts/cached.md"),
    ("letters/letter.j2", "v1", "v2", ["jinja", "jinja_too"], "letters/letter.j2"),
    ("letters/footer.j2", "v1", "v2", ["jinja", "jinja_too"], "letters/footer.j2"),
    ("pages/page.j2", "v1", "v2", ["other_jinja"], "pages/page.j2"),
    ("data/threaded.txt", "v1", "v2", ["threaded"], "data/threaded.txt"),
    ("prompts/deps.md", "v1", "v2", ["with_deps"], "prompts/deps.md"),
    ("loaders.py", '"made"', '"built"', ["with_deps"], "deps"),
    ("prompts.py", "Given.", "Taken.", ["from_text"], "the value of prompt"),
    ("prompts/inline.md", "v1", "v2", ["inline"], "prompts/inline.md"),
    ("prompts.py", "In a dict.", "Listed.", ["from_dict"], "prompts.IN_A_DICT"),
    ("prompts.py", "For a class.", "Classy.", ["method"], "prompts.FOR_A_CLASS"),
    ("tools.py", "100", "101", ["agent"], "tools.equip"),
    ("tools.py", "200", "201", ["agent"], "tools.measure"),
    ("tools.py", '"noted"', '"jotted"', ["starred"], "what tools adds to constants.NOTES"),
    (
        "tools.py",
        "def equip",
        "@critic.instructions\ndef told(): ...\ndef equip",
        ["handed"],
        "agents.critic",
    ),
]

MUST_NOT_BE_STALE = [
    ("prompts.py", "Nobody reads this.", "Nor this."),
    ("prompts.py", '"one"', '"two"'),
    ("prompts.py", "TONE =", "# How to speak.\nTONE ="),
    ("prompts.py", '"kindly"', "(\n    'kindly'\n)"),
    ("prompts.py", "def unrelated", "def added():\n    pass\n\ndef unrelated"),
    ("prompts.py", "import random, time", "import json\nimport time\nimport random"),
    ("prompts/unused.md", "v1", "v2"),
    ("constants.py", "OTHER = 4", "OTHER = 5"),
    ("lazy.py", "SPARE = 1", "SPARE = 2"),
    ("app/common.py", "'spare'", "'extra'"),
    ("app/marks.py", "size = 1", "size = 2"),
    ("app/text.py", "Makes it loud.", "Shouts."),
    ("app/text.py", "The marks come last.", "Marks."),
    ("kinds/deep/rules.py", '"script"', '"program"'),
    ("agents.py", "Wait.", "Sleep."),
    ("agents.py", '"loading"', '"starting"'),
    ("tools.py", "return 7", "return 8"),
    ("pipeline.py", "@step\ndef constant", "@step(retries=2, tags=['x'])\ndef constant"),
    ("pipeline.py", "import agents\nimport loaders", "import loaders\nimport agents"),
    ("pipeline.py", "retries=1)", "retries=4)"),
    ("letters/never.j2", "v1", "v2"),
    ("README.md", "v1", "v2"),
    ("prompts/direct.md", "v1", "v1"),
    (".env", "v1", "v2"),
    ("keys/server.pem", "v1", "v2"),
    ("logs/today.txt", "v1", "v2"),
    (".cache/page.txt", "v1", "v2"),
    ("env/lib/data.txt", "v1", "v2"),
]


@pytest.fixture(scope="module")
def first_run(prefect_server, tmp_path_factory):
    """The folder of a run that failed at its last step, and its store."""
    folder, store = tmp_path_factory.mktemp("edited"), tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PREFECT_INTEGRATIONS_AGENTCORE_STORE", str(store))
        project = ProjectFolder(folder, monkeypatch)
        project.write(FILES).run_until_the_last_step()
        project.unload()
    return folder, store


@pytest.fixture
def interrupted(first_run, default_store, monkeypatch, tmp_path):
    folder, store = first_run
    shutil.copytree(store, default_store, dirs_exist_ok=True)
    project = ProjectFolder(folder, monkeypatch)
    yield project
    project.unload()
    shutil.rmtree(folder, ignore_errors=True)
    ProjectFolder(tmp_path, monkeypatch).write({folder / name: text for name, text in FILES.items()})


@pytest.mark.parametrize(("file", "old", "new", "steps", "cause"), MUST_BE_STALE)
def test_an_edit_makes_the_steps_that_used_it_stale(interrupted, file, old, new, steps, cause):
    interrupted.edit(file, old, new)
    assert interrupted.would_be_stale() == dict.fromkeys(steps, f"{cause} changed")


@pytest.mark.parametrize(("file", "old", "new"), MUST_NOT_BE_STALE)
def test_an_edit_that_no_step_used_makes_nothing_stale(interrupted, file, old, new):
    interrupted.edit(file, old, new)
    assert interrupted.would_be_stale() == {}


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ("LLM", {"agent": "the model of agents.writer changed"}),
        ("DEPTH", {"frozen": "the value of options changed"}),
    ],
)
def test_a_model_or_a_closure_that_the_environment_sets(interrupted, monkeypatch, variable, expected):
    monkeypatch.setenv(variable, "2")
    assert interrupted.would_be_stale() == expected


def test_a_file_that_was_missing_and_now_exists(interrupted):
    interrupted.write({"override.md": "new"})
    assert interrupted.would_be_stale() == {"optional_file": "override.md changed"}


def test_a_cached_file_counts_for_a_step_that_never_opened_it(interrupted):
    opened = {record.label: list(record.opened) for record in record_of(open_run("last")).steps}
    assert (opened["cached_again"], opened["by_hand_again"]) == (["prompts/cached.md"], ["prompts/hand.md"])
    assert opened["filled[a]"] == opened["filled[b]"] == ["prompts/questions.md"]


@pytest.mark.slow
@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_in_another_folder_only_edits_count(interrupted, tmp_path, transfer):
    transfer(interrupted.folder, tmp_path / "elsewhere")
    interrupted.move_to(tmp_path / "elsewhere")
    assert interrupted.would_be_stale() == {}
    interrupted.write({"prompts/b.md": "v2"})
    run = interrupted.resume()
    assert (stale(run), run.state["each"]) == ({"each[b]": "prompts/b.md changed"}, ["v1", "v2"])
