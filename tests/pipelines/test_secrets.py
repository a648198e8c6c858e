import logging
import uuid

import pytest
from prefect import runtime
from prefect.blocks.system import Secret
from pydantic import SecretStr

from prefect_agentcore import Fact, open_run, pipeline, resume, step
from prefect_agentcore.errors import RunRefusedError, StateError
from tests.support.pipelines import Switch, flow_run, last_flow_run_id, published

VALUE = "hunter2-token"


def reveal():
    token = runtime.flow_run.parameters["token"]
    return token.get() if isinstance(token, Secret) else token.get_secret_value()


def careless(switch, annotation):
    @step
    def leak(ctx):
        with pytest.raises(StateError, match="secret parameter") as refusal:
            ctx.state["header"] = {"auth": f"Bearer {ctx.deps}"}
        assert VALUE not in str(refusal.value)
        ctx.results.record(facts=[Fact(kind="url", name=f"https://{ctx.deps}@host", attrs={"key": ctx.deps})])

    @step(after=leak, optional=True, extract=lambda _: {}[reveal()])
    def excused(ctx):
        raise ValueError(f"401 for {ctx.deps}")

    @pipeline(steps=[leak, excused, step(switch.check, after=excused)], deps=reveal)
    def calling(token: annotation):
        pass

    return calling


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["block", "string"])
def test_a_secret_parameter_reaches_nothing_of_ours(kind, default_store, caplog):
    switch = Switch()
    flow = careless(switch, Secret if kind == "block" else SecretStr)
    token = SecretStr(VALUE)
    if kind == "block":
        Secret(value=VALUE).save(name := f"token-{uuid.uuid4().hex}")
        token = Secret.load(name)
    with caplog.at_level(logging.INFO), pytest.raises(RuntimeError, match="switch"):
        flow(token)
    run = open_run("last")
    assert "401 for **********" in run.steps["excused"].reason
    assert not any(VALUE in text for text in published(run.id).values())
    of_runs = [
        record for record in caplog.records if record.name in ("prefect.flow_runs", "prefect.task_runs")
    ]
    ours = [record.getMessage() for record in of_runs if record.levelno == logging.WARNING]
    assert len(ours) == 2
    assert VALUE not in "".join(ours)

    switch.broken = False
    if kind == "string":
        with pytest.raises(RunRefusedError, match="--param token=VALUE"):
            resume(flow, run.id)
    assert resume(flow, run.id, parameters={"token": token} if kind == "string" else None).status == "done"
    assert not any(VALUE.encode() in path.read_bytes() for path in default_store.rglob("*") if path.is_file())


def test_a_secret_given_as_text_to_a_resume_is_masked_before_prefect_stores_it():
    switch = Switch()

    @pipeline(steps=[step(switch.check)])
    def calling(token: SecretStr): ...

    with pytest.raises(RuntimeError):
        calling(SecretStr(VALUE))
    switch.broken = False
    run = resume(calling, "last", parameters={"token": VALUE})
    assert flow_run(last_flow_run_id(run)).parameters == {"token": "**********"}
