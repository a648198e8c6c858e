import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings, strategies as st

from prefect_agentcore.extractors import openapi_endpoints

SHOP = """
openapi: 3.1.0
paths:
  x-note: {get: {}}
  /orders/{id}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: view, in: query, schema: {type: string}}
    get: &read
      operationId: readOrder
      summary: Read an order
      parameters:
        - {name: view, in: query, schema: {enum: [short, long]}}
        - {name: X-Trace, in: header, required: true, schema: {type: [string, "null"]}}
      responses:
        200:
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Order"}}}}
        404: {description: Gone}
    put:
      <<: *read
      operationId: writeOrder
      deprecated: true
      parameters: []
      requestBody:
        required: true
        content: {application/json: {schema: {required: [n], properties: {n: {type: integer}, tag: {}}}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: integer}}
"""


@pytest.mark.parametrize(
    ("path", "text"), [("openapi.yaml", SHOP), ("api/shop.openapi.json", json.dumps(yaml.safe_load(SHOP)))]
)
def test_each_operation_is_an_endpoint_with_its_inputs_and_outputs(extract, path, text):
    read, write = extract(openapi_endpoints(), {path: text})
    assert (read.kind, read.name, read.path, read.ref) == ("endpoint", "GET /orders/{id}", path, "readOrder")
    assert read.signature == (
        "(id: integer, view?: short | long, header X-Trace: string | null) -> 200: Order[], 404"
    )
    assert (
        write.signature == "(id: integer, view?: string, body: {n: integer, tag?: any}) -> 200: Order[], 404"
    )
    assert write.attrs == {"summary": "Read an order", "deprecated": "true"}


def test_swagger_2_is_read_and_yaml_words_stay_words(extract):
    text = """
        swagger: "2.0"
        paths:
          /pets:
            post:
              parameters:
                - {name: on, in: query, type: boolean}
                - {name: pet, in: body, required: true, schema: {$ref: "#/definitions/Pet"}}
              responses: {201: {schema: {$ref: "other.yaml#/Pet"}}}
    """
    [fact] = extract(openapi_endpoints(), {"swagger.yml": text})
    assert fact.signature == "(on?: boolean, body: Pet) -> 201: Pet"


def test_other_documents_give_neither_facts_nor_warnings(extract, warned):
    others = {
        "tsconfig.json": "// comment\n{}",
        "package.json": '{"name": "openapi", "paths": {"/": {"get": 1}}}',
    }
    assert extract(openapi_endpoints("*.json"), others) == warned == []


def test_references_and_aliases_that_loop_come_to_an_end(extract, warned):
    text = """
        openapi: 3.0.0
        paths:
          /a: {$ref: "#/paths/~1a"}
          /b: {get: {responses: {200: {schema: &list {items: *list}}}}}
    """
    assert [fact.signature for fact in extract(openapi_endpoints(), {"openapi.yaml": text})] == [
        "() -> 200: any[][][]"
    ]


ALIASES = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("bad.json", '{"openapi": '),
        ("bad.json", '{"openapi": ' + "[" * 100_000),
        ("bad.yaml", "openapi: [\n"),
        ("bad.yaml", "openapi: \0"),
        ("bad.yaml", "openapi: !!timestamp never"),
        ("bad.yaml", "openapi: !!python/name:os.getcwd"),
        ("bad.yaml", "openapi: " + "[" * 100_000),
        ("bad.yaml", "openapi: &a0 {a: b}\n" + ALIASES),
    ],
    ids=["cut json", "deep json", "cut yaml", "binary", "bad tag", "python tag", "deep yaml", "aliases"],
)
def test_a_bad_file_costs_only_its_own_facts(extract, warned, path, text):
    assert len(extract(openapi_endpoints("*"), {path: text, "good.yaml": SHOP})) == 2
    assert len(warned) == 1
    assert path in warned[0]


KEYS = (
    "parameters requestBody responses schema content items properties required enum oneOf type $ref name in"
)
JUNK = st.recursive(
    st.sampled_from([None, True, 1, "", "body", "#/paths"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=15,
)


@settings(suppress_health_check=list(HealthCheck))
@given(JUNK, JUNK)
def test_a_malformed_operation_is_still_listed(extract, parameter, response):
    operation = {"parameters": [parameter], "requestBody": parameter, "responses": {"200": response}}
    text = json.dumps({"openapi": "3", "paths": {"/": {"get": operation, "put": response}}})
    assert [fact.name for fact in extract(openapi_endpoints(), {"openapi.json": text})] == ["GET /", "PUT /"]
