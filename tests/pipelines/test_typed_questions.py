import json
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

import prefect_agentcore
from prefect_agentcore import RunWaiting, durable, open_run, resume, step
from prefect_agentcore._common import digest
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.runs import Question, checked_answer, question_key
from tests.support.pipelines import Switch, command, flow_of, python, write_script


class Plan(BaseModel):
    topics: list[str]
    max_depth: int = Field(1, alias="maxDepth", le=5)

    @field_validator("topics")
    @classmethod
    def distinct(cls, topics):
        if len(set(topics)) < len(topics):
            raise ValueError("a topic is there twice")
        return topics


def waiting(call, *args, **kwargs):
    with pytest.raises(RunWaiting) as caught:
        call(*args, **kwargs)
    return caught.value


def answered(flow, **answers):
    return waiting(resume, flow, "last", answers=answers)


@pytest.mark.slow
def test_a_typed_answer_is_checked_when_given_and_again_by_the_step():
    got = []

    @step
    def edit(ctx):
        got.append(ctx.ask("plan", "Edit the plan.", schema=Plan, default=Plan(topics=["a"], maxDepth=2)))

    flow = flow_of(edit)
    first = waiting(flow)
    assert first.run.questions[0].default == {"topics": ["a"], "max_depth": 2}
    assert '"max_depth": 2' in str(first)
    for bad, message in [
        ({"topics": [1]}, r"plan\['topics'\]\[0\]: 1 is not of type 'string'"),
        ({"topics": [], "max_depth": 9}, "maximum of 5"),
        ({"topics": [], "max_dept": 2}, "'max_dept' was unexpected"),
        ('{"topics": [],}', "It is not JSON"),
        (object(), "not valid"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            resume(flow, "last", answers={"plan": bad})

    again = answered(flow, plan='{"topics": ["b", "b"]}')
    assert "a topic is there twice" in " ".join(str(again).replace("│", "").split())  # It may be wrapped.
    assert again.run.questions[0].default == {"topics": ["b", "b"]}
    resume(flow, "last", answers={"plan": Plan(topics=["b"], maxDepth=3)})
    assert got == [Plan(topics=["b"], maxDepth=3)]


@pytest.mark.parametrize(
    ("schema", "given", "stored"),
    [
        ({"type": "string"}, "12", '"12"'),
        ({"type": "integer"}, "12", "12"),
        ({"type": "boolean"}, False, "false"),
    ],
)
def test_text_is_parsed_only_if_the_schema_does_not_take_it(schema, given, stored):
    assert checked_answer(Question(step="s", id="q", prompt="?", kind="json", schema=schema), given) == stored


@pytest.mark.parametrize(
    "options", [{"default": True}, {"schema": int, "kind": "text"}, {"schema": Switch}, {"schema": SecretStr}]
)
def test_a_malformed_typed_question_fails_its_step(options):
    with pytest.raises(InvalidInputError, match="Question 'q'"):
        flow_of(step(lambda ctx: ctx.ask("q", "Well?", **options), name="gate"))()


def test_the_first_asking_keeps_the_key_that_answers_were_stored_under():
    question = Question(step="s", id="q", prompt="Go?", site="anywhere")
    assert question_key(question) == digest({"id": "q", "prompt": "Go?", "step": "s"})


@pytest.mark.slow
def test_a_step_that_failed_on_an_answer_can_be_given_another():
    flow = flow_of(step(lambda ctx: {"n": int(ctx.ask("n", "How many?", kind="text"))}, name="count"))
    waiting(flow)
    for text in ("many", "lots"):
        with pytest.raises(ValueError, match=text) as failed:
            resume(flow, "last", answers={"n": text})
    assert "give another" in failed.value.__notes__[-1]
    assert resume(flow, "last", answers={"n": "3"}).state == {"n": 3}
    with pytest.raises(InvalidInputError, match="not waiting for 'n'"):
        resume(flow, "last", answers={"n": "4"})


def without_checkpoints(ctx, sent):
    sent.clear()
    while ctx.ask("more", "Another?"):
        sent.append(len(sent))


def counting_in_the_state(ctx, sent):
    while ctx.ask("more", "Another?"):
        sent.append(ctx.state.get("count", 0))
        ctx.state["count"] = len(sent)
        ctx.checkpoint()


def skipping_what_is_done(ctx, sent):
    for batch in range(len(ctx.state.get("done", [])), 50):
        if not ctx.ask("more", "Another?"):
            return
        sent.append(batch)
        ctx.state.append("done", batch)
        ctx.checkpoint()


def in_three_places(ctx, sent):
    sent.clear()
    ctx.ask("more", "Another?")
    sent.append(0)
    ctx.state["first"] = True
    ctx.checkpoint()
    ctx.ask("more", "Another?")
    sent.append(1)
    ctx.checkpoint()
    ctx.ask("more", "Another?")


def in_durable_calls(ctx, sent):
    @durable
    def send(batch: int) -> bool:
        if is_wanted := ctx.ask("more", "Another?"):
            sent.append(batch)
        return is_wanted

    all(map(send, range(50)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [without_checkpoints, counting_in_the_state, skipping_what_is_done, in_three_places, in_durable_calls],
)
def test_each_repeat_of_a_question_takes_one_answer(body):
    sent = []
    flow = flow_of(step(lambda ctx: body(ctx, sent), name="send"))
    waiting(flow)
    answered(flow, more=True)
    assert sent == [0]
    assert "repeat 3" in str(answered(flow, more=True))
    resume(flow, "last", answers={"more": False})
    assert sent == [0, 1]


def test_a_retry_from_a_checkpoint_asks_a_loops_question_anew_and_no_other():
    sent = []

    @step(retries=1)
    def send(ctx):
        ctx.ask("start", "Start?")
        while ctx.ask("more", "Another?"):
            sent.append(1)
            ctx.state["sent"] = len(sent)
            ctx.checkpoint()
            if len(sent) == 1:
                raise ConnectionError

    flow = flow_of(send)
    waiting(flow)
    answered(flow, start=True)
    assert [question.id for question in answered(flow, more=True).run.questions] == ["more"]
    assert sent == [1]


def test_a_body_that_goes_through_its_questions_again_keeps_their_answers():
    @step
    def deploy(ctx):
        for region in ("eu", "us"):
            ctx.state[region] = ctx.ask(region, f"Deploy {region}?")
            ctx.checkpoint()

    flow = flow_of(deploy)
    waiting(flow)
    answered(flow, eu=True)
    assert resume(flow, "last", answers={"us": False}).state == {"eu": True, "us": False}


def test_a_literal_is_a_schema_too():
    flow = flow_of(step(lambda ctx: {"size": ctx.ask("size", "Size?", schema=Literal["S", "M"])}, name="ask"))
    assert '"enum"' in str(waiting(flow))
    assert resume(flow, "last", answers={"size": "M"}).state == {"size": "M"}


SCRIPT = """
    from pydantic import BaseModel
    from prefect_agentcore import StepContext, pipeline, step

    class Plan(BaseModel):
        topics: list[str]

    @step
    def edit(ctx: StepContext, plan: Plan) -> dict[str, object]:
        edited = ctx.ask("plan", "Edit the plan.", schema=Plan, default=plan)
        return {"plan": edited, "who": ctx.ask("who", "Who?", kind="text")}

    @pipeline(steps=[edit])
    def planning() -> dict[str, object]:
        return {"plan": Plan(topics=["a"])}

    if __name__ == "__main__":
        planning()
"""


@pytest.mark.slow
def test_the_command_line_takes_an_answer_from_a_file(tmp_path):
    python(write_script(tmp_path / "planning.py", SCRIPT))
    [shown] = json.loads(command("show", "last", "--json").stdout)["questions"]
    assert (shown["default"], shown["schema"]["required"]) == ({"topics": ["a"]}, ["topics"])
    assert "Cannot read plan.json" in command("answer", "last", "plan", "@plan.json").stderr
    (tmp_path / "plan.json").write_text('{"topics": ["Łódź"]}\n', encoding="utf-8")
    assert command("answer", "last", "plan", "@plan.json").returncode == 3
    assert command("answer", "last", "who", "@plan.json").returncode == 0
    assert open_run("last").state == {"plan": {"topics": ["Łódź"]}, "who": "@plan.json"}


@pytest.mark.slow
def test_a_type_checker_sees_the_types(tmp_path):
    checks = """
    from typing import assert_type

    @step(for_each="plans", retries=1)
    async def typed(ctx: StepContext, item: Plan) -> None:
        assert_type(ctx.ask("a", "?", schema=Plan, default=item), Plan)
        assert_type(ctx.ask("a", "?", schema=list[str]), list[str])
        assert_type(ctx.ask("a", "?"), bool)

    step(lambda ctx: None, name="plain")

    def direct(ctx: StepContext, plan: Plan) -> None: ...
    step(direct, retries=1)

    def without_context(plan: Plan) -> None: ...
    step(without_context)  # type: ignore[arg-type]
    """
    script = write_script(tmp_path / "planning.py", SCRIPT + checks)
    root = str(Path(prefect_agentcore.__file__).parents[1])
    done = python("-m", "mypy", "--strict", "--follow-imports=silent", script, env={"MYPYPATH": root})
    assert done.returncode == 0, done.stdout
