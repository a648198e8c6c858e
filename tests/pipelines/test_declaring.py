import functools

import pytest
from prefect import Flow, flow

from prefect_agentcore import nested, pipeline, step
from prefect_agentcore.errors import DeclarationError, InvalidInputError
from tests.support.pipelines import flow_of


def idle(ctx):
    pass


def faults_of(*steps, **options):
    with pytest.raises(DeclarationError) as caught:
        flow_of(*steps, **options)
    return caught.value.faults


def test_a_pipeline_is_a_plain_flow_with_the_functions_parameters():
    @pipeline(steps=[step(idle)], retries=2)
    def build_service(topic: str, depth: int = 2):
        """Builds it."""

    assert type(build_service) is Flow
    assert (build_service.name, build_service.description, build_service.retries) == (
        "build-service",
        "Builds it.",
        2,
    )
    assert build_service.parameters.required == ["topic"]
    assert build_service.parameters.properties["depth"]["default"] == 2


def test_every_fault_is_listed_at_once():
    absent = step(idle, name="absent")
    faults = faults_of(
        step(idle, name="twin"),
        step(idle, name="twin"),
        step(idle, name="orphan", after=[absent]),
        step(idle, name="email", idempotent=False, retries=1),
        step(idle, name="typo", retrys=1),
        sumarize=print,
    )
    assert faults == (
        "2 steps are named 'twin'.",
        "Step 'orphan': it comes after 'absent', which is missing from steps.",
        "Step 'email': it is not idempotent, so it cannot have retries.",
        "Step 'typo': 'retrys' is not an option. Did you mean 'retries'?",
        "'sumarize' is not an option. Did you mean 'summarize'?",
    )


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"name": ""}, "needs a name"),
        ({"name": "a/b"}, "needs a name"),
        ({"name": "fix#2"}, "needs a name"),
        ({"after": ["idle"]}, "after itself"),
        ({"after": [idle]}, "takes steps"),
        ({"retries": -1}, "whole number"),
        ({"timeout_seconds": 0}, "positive number"),
        ({"skip_when": True}, "must be a function"),
        ({"until": bool}, "go together"),
        ({"max_rounds": 3}, "go together"),
        ({"concurrency": 2}, "needs for_each"),
        ({"for_each": ["a"]}, "state key"),
        ({"for_each": "a", "until": bool, "max_rounds": 1}, "both for_each and until"),
        ({"cache_policy": None}, "run record replaces"),
        ({"extract": ["python_symbols"]}, "must be a function or an Extractor"),
        ({"entry": {"window": 1}}, "EntryOptions"),
        ({"watch": ["../x"]}, "work folder"),
        ({"reuse": True, "idempotent": False}, "cannot have reuse"),
        ({"on_completion": [1]}, "callables"),
    ],
)
def test_a_bad_option_is_named(options, fault):
    (found,) = faults_of(step(idle, **options))
    assert fault in found


def test_cycles_strangers_and_bad_bodies_are_refused():
    assert (
        "wait for each other"
        in faults_of(step(idle, name="a", after="b"), step(idle, name="b", after="a"))[0]
    )
    assert faults_of(idle) == ("'idle' is not a step. Use @step, or nested().",)
    assert faults_of() == ("It has no steps.",)
    assert "takes one argument" in faults_of(step(lambda: None, name="a"))[0]
    assert "needs a name" in faults_of(step(lambda ctx: None))[0]
    assert "scope must be" in faults_of(step(idle), scope={"team": "a"})[0]


def test_nesting_checks_the_child_and_its_inputs():
    @pipeline(steps=[step(idle)])
    def child(topic):
        pass

    assert "missing a required argument: 'topic'" in faults_of(nested(child))[0]
    assert "not a flow made by @pipeline" in faults_of(nested(flow(idle)))[0]


def test_any_callable_of_the_context_is_a_body():
    class Greeter:
        async def __call__(self, ctx):
            return {"object": 1}

    async def later():
        return {"awaitable": 3}

    def factory(key):
        return step(lambda ctx: {key: key}, name=key)

    run = flow_of(
        step(Greeter()),
        step(functools.partial(lambda value, ctx: {"partial": value}, 2), name="partial"),
        step(lambda ctx: later(), name="awaitable"),
        factory("a"),
        factory("b"),
    )()
    assert run.state == {"object": 1, "partial": 2, "awaitable": 3, "a": "a", "b": "b"}


def test_calling_the_bare_function_says_what_to_do():
    with pytest.raises(InvalidInputError, match="only as a flow"):
        flow_of(step(idle)).fn()
