import json
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from select import select

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from prefect_agentcore.extractors import files, openapi_endpoints
from prefect_agentcore.results import History
from tests.results.ledger import Graph

SPLIT = {
    "api/openapi.yaml": """
        openapi: 3.1.0
        paths:
          /orders:
            $ref: paths/all%20orders.yaml
            delete: {$ref: "paths/operations.JSON#/list/0"}
        components: {$ref: ../shared/components.yaml}
    """,
    "api/paths/all orders.yaml": """
        x-limit: {name: limit, in: query, schema: {$ref: "../../shared/order.yaml#/properties/id"}}
        get:
          operationId: listOrders
          parameters:
            - $ref: "#/x-limit"
            - $ref: ../openapi.yaml#/components/parameters/Shop
          responses:
            200: {$ref: "../../shared/components.yaml#/responses/Orders"}
    """,
    "api/paths/operations.JSON": '{"list": [{"responses": {"410": {"schema": {"$ref": "Gone.yaml"}}}}]}',
    "api/paths/Gone.yaml": "type: string",
    "shared/components.yaml": """
        parameters: {Shop: {name: shop, in: header, required: true, schema: {type: string}}}
        responses: {Orders: {content: {application/json: {schema: {items: {$ref: order.yaml}}}}}}
        schemas: {Order: {$ref: order.yaml}}
    """,
    "shared/order.yaml": "properties: {id: {type: integer}, parent: {$ref: order.yaml}}",
}


def document(operation):
    return json.dumps({"openapi": "3.1.0", "paths": {"/a": {"get": operation}}})


def test_references_are_followed_from_the_file_that_holds_them(extract, warned):
    get, delete = extract(openapi_endpoints(), SPLIT)
    assert (get.name, get.path, get.ref, get.attrs) == ("GET /orders", "api/openapi.yaml", "listOrders", {})
    assert get.signature == "(limit?: integer, header shop: string) -> 200: Order[]"
    assert (delete.name, delete.signature) == ("DELETE /orders", "() -> 410: Gone")
    assert warned == []


@pytest.mark.parametrize(
    ("reference", "why"),
    [
        ("missing.yaml", "there is no file missing.yaml"),
        ("loop.yaml#/nothing/here", "it loops"),
        ("loop.yaml", "it loops"),
        ("#/components/parameters/Limit", "nothing is there"),
        ("broken.yaml", "broken.yaml, line 2"),
        ("../outside.yaml", "out of the work folder"),
        ("%2e%2e/outside.yaml", "out of the work folder"),
        ("..\\outside.yaml", "out of the work folder"),
        ("link.yaml", "out of the work folder"),
        ("up/outside.yaml", "out of the work folder"),
        ("{folder}/outside.yaml", "out of the work folder"),
        ("file://{folder}/outside.yaml", "never fetched"),
    ],
)
def test_nothing_is_made_up_for_a_reference_that_cannot_be_followed(
    extract, warned, tmp_path, reference, why
):
    work = tmp_path / "work"
    work.mkdir()
    (tmp_path / "outside.yaml").write_text("{name: leaked, in: query}")
    (work / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    (work / "up").symlink_to(tmp_path)
    broken = {"$ref": reference.format(folder=tmp_path)}
    operation = {"parameters": [{"name": "id"}, broken], "requestBody": broken, "responses": {"200": broken}}
    contents = {"openapi.json": document(operation), "loop.yaml": "$ref: loop.yaml", "broken.yaml": "a: [\n"}
    [fact] = extract(openapi_endpoints(), contents, workdir=work)
    assert fact.signature == "(id?: any, …) -> 200: …"
    assert "incomplete" in fact.attrs
    [warning] = warned
    assert why in warning


def test_a_url_is_not_fetched_and_its_password_is_not_logged(extract, warned):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/get.yaml?key=hunter2"
        [fact] = extract(openapi_endpoints(), {"openapi.json": document({"$ref": url})})
        assert select([server], [], [], 0)[0] == []
    assert (fact.name, fact.signature) == ("GET /a", None)
    assert "never fetched" in warned[0]
    assert "hunter2" not in warned[0]


def test_endpoints_are_read_again_when_a_file_referred_to_appears_changes_or_goes(tmp_path):
    (tmp_path / "openapi.json").write_text(document({"$ref": "get.yaml"}))
    graph = Graph(tmp_path)
    graph.run("0", extract=[openapi_endpoints(), files("*.json")])
    edits = [
        ("get.yaml", "parameters: [{$ref: id.yaml}]", "(…)"),
        ("id.yaml", "{name: id, type: string}", "(id?: string)"),
        ("id.yaml", "{name: key, type: string}", "(key?: string)"),
        ("get.yaml", None, None),
    ]
    for number, (path, text, signature) in enumerate(edits, 1):
        if text is None:
            (tmp_path / path).unlink()
        else:
            (tmp_path / path).write_text(text)
        graph.run(str(number), str(number - 1))
        facts = graph.view(str(number)).facts()
        assert [(fact.name, fact.signature) for fact in facts] == [
            ("GET /a", signature),
            ("openapi.json", None),
        ]
    assert graph.view("4").entries()[0].files == ("get.yaml", "openapi.json")


def test_of_two_branches_the_one_that_read_the_referred_file_last_is_believed(tmp_path):
    (tmp_path / "openapi.json").write_text(document({"$ref": "get.yaml"}))
    graph = Graph(tmp_path)
    (tmp_path / "get.yaml").write_text("operationId: old")
    old = graph.run("one", extract=openapi_endpoints())
    (tmp_path / "get.yaml").write_text("operationId: new")
    new = graph.run("other", extract=openapi_endpoints())
    joined = History().absorb([replace(old, order=(2,)), replace(new, order=(1,))])
    assert [fact.ref for entry in joined.entries.values() for fact in entry.facts] == ["new"]


KEYS = st.sampled_from(["paths", "get", "parameters", "responses", "200", "schema", "items", "properties"])
POINTERS = st.builds(
    "{}#/{}".format, st.sampled_from(["", "b.json"]), st.lists(KEYS, max_size=3).map("/".join)
)
TANGLE = st.recursive(
    st.fixed_dictionaries({"$ref": POINTERS | st.text(max_size=4) | st.none()}),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)


@settings(suppress_health_check=list(HealthCheck), derandomize=True)
@given(TANGLE, TANGLE)
def test_any_tangle_of_references_still_lists_the_operation(extract, one, other):
    contents = {"openapi.json": document(one), "b.json": json.dumps(other)}
    assert [fact.name for fact in extract(openapi_endpoints(), contents)] == ["GET /a"]
