"""What only separate processes show: the order of imports, a kill, a process pool, and a stale import."""

import os

import pytest

from prefect_agentcore import open_run
from prefect_agentcore.runs import record_of
from tests.support.pipelines import python
from tests.support.projects import pipeline_file

pytestmark = pytest.mark.slow

RUN = "\nif __name__ == '__main__':\n    main()\n"


def opened():
    steps = record_of(open_run("last")).steps
    return {record.label: sorted(record.opened) for record in steps if record.opened}


def run_script(project, **env):
    ended = python("pipeline.py", cwd=project.folder, env={"PYTHONDONTWRITEBYTECODE": "1", **env})
    assert open_run("last"), ended.stderr
    return ended


EARLY = {
    "prompts.py": """
        import functools, json, os
        from pathlib import Path

        import jinja2

        FOLDER = Path(__file__).parent / "prompts"

        def load(name):
            return (FOLDER / f"{name}.md").read_text()

        @functools.cache
        def cached(name):
            return load(name)

        PLAIN = open("prompts/plain.md").read()
        JOINED = open(os.path.join(os.path.dirname(__file__), "prompts", "joined.md")).read()
        BY_STEM = load("stem")
        SPARE = load("spare")
        WARM = cached("warm")
        with open(FOLDER / "settings.json") as file:
            SETTINGS = json.load(file)
        EXAMPLES = {path.stem: path.read_text() for path in (FOLDER / "examples").glob("*.txt")}
        LOGGED = open("prompts/log.txt", "a").write("x")
        TEMPLATE = jinja2.Environment(loader=jinja2.FileSystemLoader(FOLDER)).get_template("letter.j2")
    """,
    **{f"prompts/{name}.md": "v1" for name in ["plain", "joined", "stem", "spare", "warm"]},
    **{f"prompts/{name}": "1" for name in ["settings.json", "examples/a.txt", "examples/b.bak", "letter.j2"]},
}
USES = {
    "plain": ("PLAIN", ["plain.md"]),
    "joined": ("JOINED", ["joined.md"]),
    "stem": ("BY_STEM", ["stem.md"]),
    "logged": ("LOGGED", []),
    "warm": ("cached('warm')", ["warm.md"]),
    "settings": ("SETTINGS", ["settings.json"]),
    "examples": ("EXAMPLES", ["examples/a.txt"]),
    "template": ("TEMPLATE.render()", ["letter.j2"]),
}


@pytest.mark.parametrize("is_first", [True, False])
def test_files_read_at_import_count_whatever_the_order_of_imports(project, is_first):
    steps = "".join(f"@step\ndef {name}(ctx):\n    prompts.{use}\n" for name, (use, _) in USES.items())
    source = (
        "import prompts\n" + pipeline_file(steps) if is_first else pipeline_file(f"import prompts\n{steps}")
    )
    run_script(project.write({**EARLY, "pipeline.py": source + RUN}))
    assert opened() == {
        name: [f"prompts/{file}" for file in files] for name, (_, files) in USES.items() if files
    }


def test_a_step_in_another_process_has_the_same_inputs(project):
    steps = """
        import prompts
        from prefect.task_runners import ProcessPoolTaskRunner

        @step
        def far(ctx):
            return {"far": prompts.BY_STEM + prompts.load("spare")}
    """
    source = pipeline_file(steps, "task_runner=ProcessPoolTaskRunner(max_workers=1)")
    run_script(project.write({**EARLY, "pipeline.py": source + RUN}), BROKEN="1")
    assert opened() == {"far": ["prompts/spare.md", "prompts/stem.md"]}
    project.edit("prompts.py", 'load("stem")', 'load("stem") + "!"')
    assert project.would_be_stale() == {"far": "prompts.BY_STEM changed"}


def test_an_edit_that_a_kill_cut_short_is_the_runs_own(project):
    steps = """
        @step
        def read(ctx):
            return {"spec": Path("spec.txt").read_text()}

        @step(after=read)
        def edit(ctx):
            if os.environ.get("DIE"):
                Path("spec.txt").write_text("half")
                os.kill(os.getpid(), 9)
    """
    project.write({"spec.txt": "v1", "pipeline.py": pipeline_file(steps) + RUN})
    assert run_script(project, DIE="1").returncode == -9
    for text, status in (("half", "restored"), ("a person's", "done")):
        project.write({"spec.txt": text})
        with pytest.MonkeyPatch.context() as patch, pytest.raises(AssertionError, match="broken"):
            patch.setenv("BROKEN", "1")
            project.resume()
        assert open_run("last").steps["read"].status == status


def test_an_installed_project_is_still_a_project(project):
    package = project.folder / "lib/site-packages/shop"
    steps = (
        "from shop import prompts\n@step\ndef ask(ctx):\n    return {'ask': prompts.TEXT + prompts.FILE}\n"
    )
    prompts = "from pathlib import Path\nTEXT = 'one'\nFILE = Path(__file__).with_name('a.md').read_text()\n"
    files = {"__init__.py": "", "flows.py": pipeline_file(steps), "prompts.py": prompts, "a.md": "v1"}
    project.write({package / name: text for name, text in files.items()})
    project.write({"pipeline.py": "from shop.flows import main" + RUN})
    run_script(project, PYTHONPATH=os.pathsep.join([str(package.parent), os.environ.get("PYTHONPATH", "")]))
    record = next(each for each in record_of(open_run("last")).steps if each.label == "ask")
    assert ("shop.prompts.TEXT" in record.uses, list(record.opened)) == (True, ["project:a.md"])


def test_a_record_describes_the_code_that_ran_and_not_a_later_edit(project, caplog):
    steps = "import prompts\n@step\ndef ask(ctx):\n    return {'ask': prompts.PLAIN + prompts.BY_STEM}\n"
    flow = project.write({**EARLY, "pipeline.py": pipeline_file(steps)}).load()
    project.edit("prompts.py", 'load("stem")', 'load("spare")')
    project.edit("prompts/plain.md", "v1", "v2")
    flow()
    assert "prompts.py, prompts/plain.md changed after this process imported it" in caplog.text
    assert project.would_be_stale() == {"ask": "prompts.BY_STEM, prompts/plain.md changed"}


def test_a_web_of_star_imports_is_followed_to_its_end(project):
    modules = {
        f"m{n}.py": "".join(f"from m{later} import *\n" for later in range(n + 1, 41)) for n in range(40)
    }
    pipeline = """
        import os
        from m0 import *
        from prefect_agentcore import pipeline, step

        @step
        def work(ctx):
            return {"prompt": str(PROMPT)}

        @step(after=work)
        def last(ctx):
            assert not os.getenv("BROKEN"), "broken"

        @pipeline(steps=[work, last])
        def main(): ...
    """
    project.write({**modules, "m40.py": "PROMPT = 'old'", "pipeline.py": pipeline}).run_until_the_last_step()
    project.edit("m40.py", "old", "new")
    assert project.resume().state["prompt"] == "new"
