import json
import re

import pytest
from pydantic_ai import BinaryContent, ToolFailed, ToolReturn

from prefect_agentcore import PermissionPolicy, rerun, step
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport
from tests.support.agents import agent_step, agent_with, failing
from tests.support.openai_stub import conversation, tool_calls, tool_results
from tests.support.pipelines import flow_of

DUMP = tool_calls(("dump", {}))


def ref_in(request):
    return re.search(r"art_\w{22}", json.dumps(request["messages"]))[0]


def read(**arguments):
    return lambda request: tool_calls(("read_tool_result", {"ref": ref_in(request), **arguments}))


def record_bytes(store):
    return sum(path.stat().st_size for path in (store / ".agentcore" / "runs").rglob("*.json"))


def test_a_50_mb_result_enters_neither_a_request_nor_the_record(serve, default_store):
    def dump() -> str:
        return "x" * 50_000_000 + "the end"

    stub = serve(conversation(DUMP, read(start=49_999_998), read(length=10**9), "Done."))
    agent = agent_with(dump, gate=PermissionGate(PermissionPolicy(allow=["dump"])))
    run = flow_of(agent_step(agent, then=failing(), retries=1))()

    preview, end, start = tool_results(stub.requests[-1])
    assert "50000007 bytes" in preview and preview.endswith("\n" + "x" * 2000)
    assert end == "[Bytes 49999998 to 50000007 of 50000007.]\nxxthe end"
    assert start.startswith("[Bytes 0 to 32000 of")
    assert len(stub.requests) == 4 and len(json.dumps(stub.requests)) < 100_000
    assert 0 < record_bytes(default_store) < 100_000
    assert [ticket.bytes for ticket in run.artifacts.list().tickets] == [50_000_007]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: {"rows": [text]},
        lambda text: ToolReturn("small", content=[text], metadata=text),
        lambda text: ["a scan", BinaryContent(text.encode(), media_type="image/png")],
        ToolFailed,
    ],
    ids=["json", "extra content", "file", "error"],
)
def test_a_result_of_any_shape_is_kept_small(serve, default_store, wrap):
    def dump():
        if isinstance(result := wrap("x" * 6_000_000), Exception):
            raise result
        return result

    stub = serve(DUMP, "Done.")
    run = flow_of(agent_step(agent_with(dump)))()
    assert max(len(json.dumps(stub.requests)), record_bytes(default_store)) < 50_000
    assert run.artifacts.head(ref_in(stub.requests[1])).bytes >= 6_000_000


def test_reading_on_from_each_range_gives_the_whole_text(serve):
    text = "añ€😀" * 33

    def dump() -> str:
        return text

    def read_on(request):
        end = int(re.search(r"Bytes \d+ to (\d+)", tool_results(request)[-1])[1])
        return read(start=end)(request) if end < len(text.encode()) else "Done."

    stub = serve(DUMP, read_on)
    flow_of(agent_step(agent_with(dump, support=StepSupport(max_result_bytes=104))))()
    assert "".join(part.split("\n")[1] for part in tool_results(stub.requests[-1])) == text


def test_the_model_can_read_only_its_own_runs_tool_results(serve):
    def dump() -> str:
        return "x" * 40_000

    stub = serve(DUMP, "Done.")
    flow_of(agent_step(agent_with(dump)))()
    refs = [ref_in(stub.requests[1]), "../../run.json"]
    keep = step(lambda ctx: refs.append(ctx.artifacts.put("private", kind="report").ref), name="keep")

    stub = serve(lambda request: tool_calls(*(("read_tool_result", {"ref": ref}) for ref in refs)), "Done.")
    flow_of(keep, agent_step(agent_with(dump), after=keep))()
    assert ["no stored tool result" in result for result in tool_results(stub.requests[1])] == [True] * 3


def test_a_replayed_calls_ticket_belongs_to_the_step(serve):
    def dump() -> str:
        return "x" * 40_000

    stub = serve(DUMP, "Done.")
    work = agent_step(agent_with(dump), then=failing(), retries=1)
    flow = flow_of(work, step(lambda ctx: None, name="last", after=work))
    assert rerun(flow, flow().id, from_step="last").artifacts.head(ref_in(stub.requests[1]))


def test_a_limit_too_small_for_a_preview_is_refused():
    with pytest.raises(InvalidInputError, match="max_result_bytes"):
        StepSupport(max_result_bytes=0)
