import json

import pytest
from prefect import flow, get_client
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

from flows.explain_trace import explain_trace
from prefect_agentcore import pipeline, step
from prefect_agentcore.blocks import LocalArtifactStore
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.tasks import fold_trace, slice_backward, slice_forward, trace_provenance, trace_value
from prefect_agentcore.trace import ABSENT, CommitLog
from tests.trace.logs import commit, diamond, links, log_of, row

pytestmark = pytest.mark.usefixtures("prefect_server")


def published(work, count=1):
    """Run `work` in a flow. Gives its result, and the Markdown that it published."""
    seen = {}

    @flow
    def host():
        seen.update(id=flow_run.id, result=work())

    host()
    with get_client(sync_client=True) as client:
        artifacts = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [seen["id"]]}))
    assert len(artifacts) == count
    return seen["result"], "\n".join(artifact.data for artifact in artifacts)


def test_a_log_can_be_given_in_any_form(tmp_path):
    log, path = diamond(), tmp_path / "log.json"
    log.save(path)
    snapshot = log.to_snapshot()
    store = LocalArtifactStore(basepath=str(tmp_path / "store"))
    scope = {"tenant": "acme", "conversation": "c1"}
    box = store.scope(**scope)
    lines = "\n".join(map(json.dumps, snapshot["commitLog"]))
    tickets = [box.put(data, kind="log") for data in (snapshot, lines, lines.encode("utf-8-sig"))]

    @flow
    def host():
        folds = [fold_trace(source) for source in (log, snapshot, snapshot["commitLog"], path, str(path))]
        folds += [fold_trace(ticket, store=store, scope=scope) for ticket in tickets]
        folds += [fold_trace(tickets[0].ref, store=box), fold_trace({"ref": tickets[0].ref}, store=box)]
        return [folded.state for folded in folds]

    assert host() == [log.state_at().state] * 10
    with pytest.raises(InvalidInputError, match="in this scope"):
        fold_trace.fn(tickets[0], store=store, scope={"tenant": "other", "conversation": "c1"})


def test_a_ticket_finds_the_box_of_the_run_that_made_it(tmp_path):
    store = LocalArtifactStore(basepath=str(tmp_path))

    @step
    def export(ctx):
        return {"log": ctx.artifacts.put(diamond().to_snapshot(), kind="log")}

    @pipeline(steps=[export], store=store, scope={"tenant": "acme"})
    def exporter():
        return {}

    run = exporter()
    kept_in_state = run.state["log"]
    for ticket in (run.artifacts.head(kept_in_state), kept_in_state):
        assert fold_trace.fn(ticket, store=store).state == diamond().state_at().state
        with pytest.raises(InvalidInputError, match="in this scope"):
            fold_trace.fn(ticket, store=store, scope={"tenant": "other"})
    with pytest.raises(InvalidInputError, match="A scope is a mapping"):
        fold_trace.fn(kept_in_state, store=store, scope="acme")


def test_a_ticket_over_the_size_limit_is_refused_before_it_is_fetched(tmp_path, monkeypatch):
    box = LocalArtifactStore(basepath=str(tmp_path)).scope()
    ticket = box.put(diamond().to_snapshot(), kind="log")
    limit = "prefect_agentcore.tasks._log_sources.MAX_LOG_BYTES"
    monkeypatch.setattr(limit, ticket.bytes)
    assert fold_trace.fn(ticket, store=box).state == diamond().state_at().state

    monkeypatch.setattr(limit, ticket.bytes - 1)
    next(tmp_path.rglob(ticket.ref)).write_bytes(b"x" * ticket.bytes)  # A fetch would now fail its digest.
    with pytest.raises(InvalidInputError, match=f"{ticket.ref} is larger than the limit"):
        fold_trace.fn(ticket, store=box)


def test_state_value_and_provenance_publish_tables():
    def work():
        log = diamond()
        return fold_trace(log, 1), trace_value(log, "findings[-1]"), trace_provenance(log, ["findings"])

    (folded, value, provenance), markdown = published(work, 3)
    assert (folded, value, provenance) == (diamond().state_at(1), "r2", diamond().provenance("findings"))
    assert '| topic | "orders" |' in markdown
    assert '| last | "r2" |' in markdown
    assert '| 1 | "l" | left | 1 | append | recorded |' in markdown


def test_slices_publish_graphs():
    causes, markdown = published(lambda: slice_backward.submit(diamond(), "report").result())
    assert links(causes) == links(diamond().slice_backward("report"))
    assert "```mermaid" in markdown
    assert markdown.count('-->|"findings"|') == 5
    _, markdown = published(lambda: slice_forward(diamond(), "topic"))
    assert 'n1 --> n2["report, from join"]' in markdown


def test_an_absent_key_is_an_answer():
    def work():
        return trace_value(diamond(), "nope"), slice_forward(diamond(), "nope").missing

    answers, markdown = published(work, 2)
    assert answers == (ABSENT, "never-written")
    assert "Known keys: topic, findings, report" in markdown


def test_text_in_a_log_stays_text_and_an_inferred_link_is_dotted():
    name = '"]-->x<script>`|'
    bundles = [commit(name, row("set", "a", name)), commit("two", row("set", "b", 1))]
    log = CommitLog(bundles, reads={"two": ["a"]})
    _, markdown = published(lambda: (fold_trace(log), slice_backward(log, "b")), 2)
    assert "<script>" not in markdown
    assert 'n1["#34;#93;--#62;x#60;script#62;#96;#124;"] -.->|"a"| n0["two"]' in markdown


def test_a_dense_graph_is_cut_to_what_mermaid_can_draw():
    log = log_of(*(commit(f"t{n}", row("append", "h", [n], ["h"]), parents=[n - 1][:n]) for n in range(60)))
    _, markdown = published(lambda: slice_backward(log, "h"))
    assert markdown.count("-->") <= 500
    assert "too large to draw whole" in markdown


def test_prefect_neither_walks_nor_hashes_a_log():
    touches = []

    class Tripwire(list):
        def __iter__(self):
            touches.append("walked")
            return super().__iter__()

        def __reduce_ex__(self, protocol):
            touches.append("pickled")
            return list, ()

    bundles = [commit("one", row("set", "a", 1), row("set", "large", Tripwire([1])))]

    @flow(persist_result=True)
    def host():
        return [
            trace_value(CommitLog(bundles), "a"),
            trace_value(bundles, "a"),
            trace_value.submit(log={"commitLog": bundles}, key="a").result(),
            trace_value.with_options(retries=1)(bundles, "a"),
            *trace_value.map(CommitLog(bundles), ["a"]).result(),
        ]

    assert (host(), touches) == ([1] * 5, [])


def test_the_example_flow_explains_a_key(tmp_path):
    diamond().save(tmp_path / "log.json")
    summary = explain_trace(str(tmp_path / "log.json"), "findings")
    assert summary["elements"] == ["(input)", "left", "right", "right"]
    assert summary["read_by"] == ["join", "left", "right"]
