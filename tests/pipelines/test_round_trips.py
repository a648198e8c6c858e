import dataclasses
import datetime
import decimal
import enum
import json
import random
import uuid

import numpy
import pytest
from prefect.runtime import flow_run as running_flow
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    computed_field,
    create_model,
)
from pydantic.alias_generators import to_camel
from pydantic_ai import Agent, BinaryContent, ImageUrl, ModelMessage, ModelMessagesTypeAdapter
from pydantic_ai.models.test import TestModel as ScriptedModel

from prefect_agentcore import nested, pipeline, resume, step
from prefect_agentcore._common import Secrets
from prefect_agentcore.errors import RunRefusedError, StateError
from prefect_agentcore.pipelines._declare import validated
from prefect_agentcore.pipelines._state import Snapshot, State, Transaction, ValueType, to_json
from prefect_agentcore.pipelines._step._answer_types import AnswerType
from prefect_agentcore.pipelines._turn import restored_parameters, stored_parameters
from prefect_agentcore.runs import Question, checked_answer
from tests.support.pipelines import Switch, command, flow_of, flow_run


class Colour(enum.Enum):
    RED = "red"


class Totalled(BaseModel):
    @computed_field(alias="Total")
    def total(self) -> int:
        return 7


LEAVES = [
    (int, 5),
    (float, 0.1),
    (str, "Łódź"),
    (bytes, b"text"),
    (datetime.datetime, datetime.datetime(2026, 1, 2, 3, 4)),
    (datetime.timedelta, datetime.timedelta(seconds=90)),
    (decimal.Decimal, decimal.Decimal("1.10")),
    (uuid.UUID, uuid.UUID(int=9)),
    (Colour, Colour.RED),
    (set[int], {8, 0, 16}),
    (tuple[int, str], (1, "a")),
    (dict[int, bool], {1: True}),
]


def generated_value(rng, depth):
    if depth > 2 or rng.random() < 0.6:
        return rng.choice(LEAVES)
    kind, value = generated_model(rng, depth + 1)
    return rng.choice([(kind, value), (list[kind], [value, value]), (dict[str, kind], {"key": value})])


def generated_model(rng, depth=0):
    """A model and an instance. Each field has a default that a misreading would silently take."""
    tag = rng.randrange(10**6)
    names = [f"field_{tag}_{number}" for number in range(rng.randint(1, 4))]
    are_swapped = rng.random() < 0.2
    fields, values = {}, {}
    for name, other in zip(names, reversed(names), strict=True):
        aliases = [
            {},
            {"alias": name.upper()},
            {"serialization_alias": f"out_{name}"},
            {"validation_alias": f"in_{name}", "serialization_alias": f"out_{name}"},
            {"validation_alias": AliasPath(f"in_{name}", 0)},
            {"validation_alias": AliasChoices(f"a_{name}", f"b_{name}")},
        ]
        kind, values[name] = generated_value(rng, depth)
        fields[name] = (
            kind | None,
            Field(None, **({"alias": other} if are_swapped else rng.choice(aliases))),
        )
    config = ConfigDict(
        alias_generator=rng.choice([None, to_camel]),
        serialize_by_alias=rng.random() < 0.3,
        strict=rng.random() < 0.3,
        extra=rng.choice(["ignore", "forbid", "allow"]),
    )
    base = rng.choice([BaseModel, Totalled])
    model = create_model(f"Model{tag}", __base__=base, __config__=config, **fields)
    return model, model.model_validate(values, by_name=True, by_alias=False)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_generated_model_comes_back_from_the_state_a_record_and_an_answer(seed):
    rng = random.Random(seed)
    for _ in range(25):
        model, value = generated_model(rng)
        state = Transaction(Snapshot(), "", Secrets())
        State(state)["key"] = value
        stored = json.loads(json.dumps(state["key"]))
        assert stored == value.model_dump(mode="json")
        assert ValueType(model).read(stored) == value
        try:
            is_misread = model.model_validate(stored) != value
        except ValueError:  # It is no silent misreading, so it need not warn.
            is_misread = False
        assert state.misreadings.warnings or not is_misread

        def function(given: model): ...

        flow = pipeline(steps=[step(print)])(function)
        recorded = stored_parameters({"given": value}, flow)
        assert validated(flow, restored_parameters(flow, recorded, {}))["given"] == value
        assert validated(flow, {"given": stored})["given"] == value

        answer_type = AnswerType("q", model)
        question = answer_type.describe(Question(step="s", id="q", prompt="?"), value)
        assert answer_type.read(checked_answer(question, question.default)) == value
        assert answer_type.read(checked_answer(question, value)) == value


class Quote(BaseModel):
    unit_price: int = Field(0, validation_alias="price", serialization_alias="unitPrice")
    note: str = Field("", exclude=True)


def test_a_write_that_plain_validation_would_misread_warns_once(caplog):
    @step(for_each="prices")
    def quote(ctx):
        return Quote(price=ctx.item)

    assert flow_of(quote, initial={"prices": [1, 2]})().state["quote"] == [
        {"unit_price": 1},
        {"unit_price": 2},
    ]
    assert caplog.text.count("Take 'quote' as a typed parameter") == 1


@pytest.mark.slow
def test_a_model_reaches_a_nested_pipeline_and_a_resume_as_it_was_given():
    switch, seen = Switch(), []

    @pipeline(steps=[step(lambda ctx: None, name="idle")])
    def child(quote: Quote):
        return {"price": quote.unit_price}

    @step
    def look(ctx):
        seen.append(running_flow.parameters["quote"])
        switch.check()

    @pipeline(steps=[look, nested(child, inputs=["quote"], outputs=["price"], after=look)])
    def quoting(quote: Quote):
        return {"quote": quote}

    with pytest.raises(RuntimeError):
        quoting(Quote(price=5, note="left out"))
    with pytest.raises(RunRefusedError, match="--param quote="):
        resume(quoting, "last")
    with pytest.raises(RuntimeError):
        quoting(Quote(price=5))
    switch.broken = False
    assert resume(quoting, "last").state["price"] == 5
    assert seen[-1] == Quote(price=5)


def test_numpy_scalars_go_in_and_other_numpy_values_say_what_to_do():
    class Scores(BaseModel):
        best: object

    scalars = [numpy.True_, numpy.uint8(3), numpy.float32(0.5), numpy.array(2), Scores(best=numpy.int64(1))]
    assert json.dumps(to_json(scalars, "key")) == '[true, 3, 0.5, 2, {"best": 1}]'
    for value, advice in [
        (numpy.array([1]), "tolist"),
        (numpy.datetime64(1, "ns"), "str"),
        (numpy.float32("nan"), "None"),
    ]:
        with pytest.raises(StateError, match=advice):
            to_json(value, "key")


def test_a_message_history_with_images_comes_back():
    picture = BinaryContent(b"\x89PNG\xff\xfe", media_type="image/png", identifier="first")
    linked = ImageUrl("https://pictures.invalid/a", media_type="image/png")
    history = Agent(ScriptedModel()).run_sync(["Look.", picture, linked]).all_messages()
    stored = to_json(history, "history")
    for read in (
        ModelMessagesTypeAdapter.validate_python(stored),
        ValueType(list[ModelMessage]).read(stored),
    ):
        assert ModelMessagesTypeAdapter.dump_json(read) == ModelMessagesTypeAdapter.dump_json(history)

    @dataclasses.dataclass
    class Upload:
        data: bytes

    with pytest.raises(StateError, match="ctx.artifacts"):
        to_json(Upload(b"x"), "upload")


@pytest.mark.parametrize("key", ["docs/index", "docs#2/index", "docs[a/b]/index", "docs[a]#2/index"])
def test_a_key_like_a_nested_pipelines_is_refused(key):
    state = State(Transaction(Snapshot(), "", Secrets(), nested={"docs"}))
    state.update({"docs": 1, "docs2/index": 2, "docs[a]": 3, "my/docs/index": 4})
    with pytest.raises(StateError, match="nested pipeline 'docs'"):
        state[key] = 5


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["function", "step", "outputs"])
def test_every_writer_is_refused_such_a_key(writer):
    child = flow_of(step(lambda ctx: {"index": 1}, name="write"), name="child")
    docs = nested(child, name="docs", outputs={"docs/index": "index"} if writer == "outputs" else ())
    beside = step(lambda ctx: {"docs/index": 2} if writer == "step" else None, name="beside")
    parent = flow_of(docs, beside, initial={"docs/index": 3} if writer == "function" else None, name="parent")
    with pytest.raises(StateError, match="nested pipeline 'docs'"):
        flow_of(nested(parent, name="parent"))()


def test_a_dict_is_not_merged_over_a_list_and_checking_changes_nothing():
    @step
    def merge(ctx):
        for number in range(2):
            ctx.state.merge("config", {"a": {f"own{number}": [number]}})
            ctx.checkpoint()
            for name in ("tags", f"own{number}"):
                with pytest.raises(
                    StateError, match=rf"state\['config'\]\['a'\]\['{name}'\]: it holds a list"
                ):
                    ctx.state.merge("config", {"a": {name: {"x": 1}}})

    run = flow_of(merge, initial={"config": {"a": {"tags": ["x"]}}})()
    assert run.state == {"config": {"a": {"tags": ["x"], "own0": [0], "own1": [1]}}}
    assert run._record.commits[-1].reads == {}


def test_the_size_limit_counts_utf8_bytes(monkeypatch):
    monkeypatch.setattr("prefect_agentcore.pipelines._state._transaction.MAX_COMMIT_BYTES", 1000)
    state = State(Transaction(Snapshot(), "", Secrets()))
    state["text"] = "語" * 320
    with pytest.raises(StateError, match="at most"):
        state["text"] = "語" * 340


def test_a_secret_given_as_text_is_masked_before_prefect_stores_it():
    class Login(BaseModel):
        password: SecretStr

    @pipeline(steps=[step(lambda ctx: None, name="idle")])
    def job(key: SecretStr | None, login: Login, city: str):
        return {"lengths": [len(key.get_secret_value()), len(login.password.get_secret_value())]}

    run = job.with_options(name="renamed")("made-up-key", login={"password": "made-up-word"}, city="Oslo")
    masked = "*" * 10
    assert flow_run(run.id).parameters == {"key": masked, "login": {"password": masked}, "city": "Oslo"}
    assert run.state["lengths"] == [11, 12]


@pytest.mark.slow
def test_commands_spell_out_what_the_terminal_lacks():
    flow_of(step(lambda ctx: {"city": "Łódź"}, name="語"))()
    for arguments in (["show", "last"], ["why", "last", "city"], ["--help"]):
        done = command(*arguments, env={"PYTHONIOENCODING": "ascii"})
        assert done.returncode == 0, done.stderr
        assert "\\u8a9e" in done.stdout or arguments == ["--help"]
