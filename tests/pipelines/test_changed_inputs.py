"""What may change between two turns, or two runs, and must not be overlooked."""

import runpy
import time

import pydantic
import pytest
import yaml
from prefect import flow, task
from prefect.task_runners import ThreadPoolTaskRunner

from prefect_agentcore import (
    Fact,
    RunStopped,
    RunWaiting,
    current_results,
    nested,
    open_run,
    pipeline,
    rerun,
    results_hooks,
    resume,
    step,
)
from prefect_agentcore.cli import main
from prefect_agentcore.errors import InvalidInputError, StepFailedError
from prefect_agentcore.extractors import python_symbols
from tests.support.pipelines import Switch, flow_of, statuses, write_script


@pytest.mark.parametrize("watcher", ["draft", "publish"])
def test_an_approval_does_not_carry_over_to_changed_content(tmp_path, watcher):
    (notes := tmp_path / "notes.txt").write_text("one")
    watch = {"draft": (), "publish": (), watcher: "notes.txt"}
    publish = step(
        lambda ctx: {"ok": ctx.ask("go", "Publish it?")},
        name="publish",
        after="draft",
        watch=watch["publish"],
    )
    release = flow_of(step(lambda ctx: None, name="draft", watch=watch["draft"]), publish)
    with pytest.raises(RunWaiting):
        release()
    notes.write_text("two")
    with pytest.raises(RunWaiting):
        resume(release, "last", answers={"go": True})
    assert resume(release, "last", answers={"go": True}).state["ok"]


def test_an_approval_outlives_a_failure_and_its_fix():
    broken = step(lambda ctx: ctx.ask("go", "Publish it?") and 1 / 0, name="publish")
    fixed = step(lambda ctx: {"ok": ctx.ask("go", "Publish it?")}, name="publish")
    with pytest.raises(RunWaiting):
        flow_of(broken)()
    with pytest.raises(ZeroDivisionError):
        resume(flow_of(broken), "last", answers={"go": True})
    assert resume(flow_of(fixed), "last").state["ok"]


def test_a_script_that_runs_on_import_is_refused_by_resume(tmp_path, capsys):
    source = """
        from prefect_agentcore import pipeline, step

        @step
        def send(ctx):
            print("sent", file=open("sent", "a"), flush=True)
            return 1 / 0

        @pipeline(steps=[send], store="own")
        def unguarded():
            pass

        unguarded()
    """
    with pytest.raises(ZeroDivisionError) as caught:
        runpy.run_path(str(write_script(tmp_path / "unguarded.py", source)))
    _, *advised = caught.value.__notes__[0].partition("Continue with: ")[2].split()
    assert main(advised) == 1
    assert '__name__ == "__main__"' in capsys.readouterr().err
    assert (tmp_path / "sent").read_text() == "sent\n"


def test_non_idempotent_items_are_never_named_by_position():
    with pytest.raises(StepFailedError, match="need a key="):
        flow_of(step(print, for_each="people", idempotent=False), initial={"people": [{"name": "Ann"}]})()


@pytest.mark.slow
def test_a_pipeline_inside_a_retried_flow_continues_its_run():
    sent, ids = [], []

    @pipeline(steps=[step(lambda ctx: sent.append(ctx.state["to"]), name="send", idempotent=False)])
    def mail(to: str):
        return {"to": to}

    @flow(retries=1)
    def parent():
        ids.extend(mail(to).id for to in ("ann", "bob", "ann"))
        assert len(ids) > 3

    parent()
    assert (sent, ids[3:], len(set(ids))) == (["ann", "bob", "ann"], ids[:3], 3)


@pytest.mark.slow
def test_a_nested_pipeline_has_its_own_deps_or_else_those_around_it():
    def child(name, **options):
        inner = flow_of(step(lambda ctx: {name: ctx.deps}, name="use"), name=name, **options)
        return nested(inner, name=name, outputs=[name])

    run = flow_of(
        child("a", deps=lambda: "staging"), child("b", deps=lambda: "live"), child("c"), deps=lambda: "outer"
    )()
    assert run.state == {"a": "staging", "b": "live", "c": "outer"}


def modelling(switch, *between):
    @step(extract=python_symbols("*.py"))
    def models(ctx):
        (ctx.workdir / "models.py").write_text("class Order: ...\n")

    after = [models, *between]
    gate = step(switch.check, after=after)
    told = step(lambda ctx: {"told": [fact.name for fact in ctx.results.facts()]}, name="told", after=gate)
    return flow_of(*after, gate, told)


@pytest.mark.parametrize("by_a_step", [False, True])
def test_a_step_whose_file_is_gone_runs_again_unless_the_run_deleted_it(tmp_path, by_a_step):
    switch, models = Switch(), tmp_path / "models.py"
    tidy = [step(lambda ctx: models.unlink(), name="tidy", after="models")] if by_a_step else []
    service = modelling(switch, *tidy)
    with pytest.raises(RuntimeError):
        service()
    models.unlink(missing_ok=True)
    switch.broken = False
    run = resume(service, "last")
    assert (run.steps["models"].status, run.state["told"]) == (
        ("restored", []) if by_a_step else ("done", ["Order"])
    )


def test_a_rerun_is_told_of_the_files_as_they_are_now(tmp_path):
    (switch := Switch()).broken = False
    service = modelling(switch)
    original = service()
    (tmp_path / "models.py").write_text("class Purchase: ...\n")
    assert rerun(service, original.id, from_step="told").state["told"] == ["Purchase"]


def test_a_moved_file_keeps_its_facts_and_a_refresh_sees_the_producers_state(tmp_path):
    def named(given):
        return [Fact(kind="owner", name=given.state["owner"])]

    @step(extract=[python_symbols("*.py"), named])
    def models(ctx):
        (tmp_path / "a.py").write_text("class Order: ...\n")

    @step(after=models)
    def move(ctx):
        (tmp_path / "a.py").rename(tmp_path / "b.py")
        del ctx.state["owner"]

    last = step(
        lambda ctx: {"told": [[fact.name, fact.path] for fact in ctx.results.facts()]},
        name="last",
        after=move,
    )
    assert flow_of(models, move, last, initial={"owner": "ann"})().state["told"] == [
        ["ann", None],
        ["Order", "b.py"],
    ]


@pytest.mark.slow
def test_a_rerun_repeats_a_reusable_step_and_later_runs_take_the_new_result():
    answers = iter(["bad", "good"])
    asking = flow_of(step(lambda ctx: {"answer": next(answers)}, name="ask", reuse=True))
    assert rerun(asking, asking().id, from_step="ask").state == asking().state == {"answer": "good"}


def test_reuse_notices_a_whole_list_a_linked_folder_and_a_new_extractor(tmp_path, tmp_path_factory):
    each = step(lambda ctx: len(ctx.state["items"]), name="each", for_each="items", reuse=True)
    flow_of(each, initial={"items": ["a"]})()
    assert flow_of(each, initial={"items": ["a", "b"]})().state["each"] == [2, 2]

    (tmp_path / "data").symlink_to(tmp_path_factory.mktemp("elsewhere"))

    def read(ctx):
        return {"text": (tmp_path / "data/in.txt").read_text()}

    for text in ("one", "two"):
        (tmp_path / "data/in.txt").write_text(text)
        assert flow_of(step(read, watch="data/*.txt", reuse=True))().state["text"] == text
    extracting = step(read, watch="data/*.txt", reuse=True, extract=python_symbols())
    assert flow_of(extracting)().steps["read"].status == "done"


def test_a_groups_guard_and_a_loops_condition_are_asked_again_when_what_they_read_changes():
    each = step(lambda ctx: ctx.item, name="each", for_each="items", skip_when=lambda state: state["dry"])
    loop = step(
        lambda ctx: {"score": ctx.round}, name="loop", until=lambda s: s["score"] >= s["goal"], max_rounds=5
    )
    both = flow_of(
        each, loop, step(lambda ctx: None, name="aside"), initial={"items": [1], "dry": False, "goal": 2}
    )
    original = both()
    more = rerun(both, original.id, from_step="aside", state={"dry": True, "goal": 3})
    assert (more.steps["each"].status, "each" in more.state) == ("skipped", False)
    assert [statuses(more)[f"loop#{n}"] for n in (1, 2, 3)] == ["restored", "restored", "done"]
    assert rerun(both, original.id, from_step="aside", state={"goal": 1}).state["score"] == 1


class Settings(pydantic.BaseModel):
    token: pydantic.SecretStr
    topic: str


def test_a_change_beside_a_secret_is_noticed():
    switch = Switch()

    @pipeline(steps=[step(switch.check)])
    def configured(settings: Settings):
        return {"topic": settings.topic}

    with pytest.raises(RuntimeError):
        configured(Settings(token="hunter2", topic="old"))
    switch.broken = False
    changed = {"settings": Settings(token="hunter2", topic="new")}
    assert resume(configured, "last", parameters=changed).state == {"topic": "new"}


def test_a_rerun_refuses_to_set_a_nested_pipelines_own_key():
    child = flow_of(
        step(lambda ctx: {"tone": "dry"}, name="a"), step(lambda ctx: None, name="b", after="a"), name="child"
    )
    outer = flow_of(nested(child, name="child"))
    with pytest.raises(InvalidInputError, match="'tone' belongs to the nested pipeline 'child'"):
        rerun(outer, outer().id, from_step="child/b", state={"tone": "warm"})


@pytest.mark.slow
def test_max_seconds_stops_steps_that_wait_in_the_task_runners_queue():
    slow = step(lambda ctx: time.sleep(4), name="slow", for_each="n")
    with pytest.raises(RunStopped):
        flow_of(
            slow, initial={"n": [1, 2, 3]}, max_seconds=3.9, task_runner=ThreadPoolTaskRunner(max_workers=1)
        )()
    assert list(statuses(open_run("last")).values()).count("done") <= 1


def test_a_hooked_task_inside_a_step_shares_its_view_and_state_dumps_as_yaml():
    @task(**results_hooks())
    def plain():
        return current_results()

    def outer(ctx):
        assert plain() is ctx.results
        return {"yaml": yaml.safe_dump(ctx.state["d"])}

    assert flow_of(step(outer), initial={"d": {"a": [1]}})().state["yaml"] == "a:\n- 1\n"


PROMPTED = '''
    from prefect_agentcore import step

    class Agent:
        def instructions(self, function): ...

    class Answer:
        """Schema text."""

    agent = Agent()
    RULES = []
    RULES.append("Rule text.")
    try:
        tone = "Tone text."
    except ImportError:
        pass

    @agent.instructions
    def told():
        return "Instruction text."

    @step
    def ask(ctx):
        return agent, Answer, RULES, tone, lambda tone: tone
'''


@pytest.mark.parametrize("text", ["Schema text.", "Rule text.", "Tone text.", "Instruction text."])
def test_the_fingerprint_sees_what_a_model_may_be_shown(tmp_path, text):
    def code(source):
        return runpy.run_path(str(write_script(tmp_path / "prompted.py", source)))["ask"].code

    assert code(PROMPTED) == code("\n" + PROMPTED) != code(PROMPTED.replace(text, "Quite another text."))
