"""Patches, shared values and shared views give back exactly what went in."""

import copy
import json

from hypothesis import given, strategies as st

from prefect_agentcore.runs import Part, StepRecord, Told
from prefect_agentcore.runs._patches import apply_edits, edits_between
from prefect_agentcore.runs._requests import Piece, Request, RequestPacker, RequestReader
from prefect_agentcore.runs._shared_values import Packer, unpack
from prefect_agentcore.runs._views import join_view, split_view

names = st.sampled_from(["a", "b", "content", "args", "$shared"])
leaves = st.none() | st.booleans() | st.sampled_from([0, 1, 1.0, "", "x", "xy", "x" * 300, "y" * 300])
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=12,
)


def through_json(value):
    return json.loads(json.dumps(value))


@given(values, values)
def test_edits_turn_one_value_into_exactly_the_other(old, new):
    edits = through_json(list(edits_between(old, new)))
    assert json.dumps(apply_edits(copy.deepcopy(old), edits)) == json.dumps(new)


@given(values)
def test_an_equal_value_needs_no_edit(value):
    assert list(edits_between(value, through_json(value))) == []


@given(st.lists(values, max_size=4))
def test_packed_values_unpack_to_what_they_were(originals):
    table, packed = {}, []
    for original in originals:
        packer = Packer(table)
        packed.append(packer.pack(original))
        assert table.keys().isdisjoint(packer.new)
        table |= through_json(packer.new)
    assert json.dumps([unpack(through_json(each), table) for each in packed]) == json.dumps(originals)


@given(st.lists(st.tuples(st.lists(st.sampled_from("abc"), max_size=4), st.booleans()), max_size=8))
def test_requests_are_whole_whichever_writes_were_lost(script):
    table, written, requests = {}, [], RequestPacker()
    for messages, is_written in script:
        request = Request(Piece.of({"model": "m"}), [Piece.of({"said": text}) for text in messages])
        packer = Packer(table)
        stored = requests.pack(request, packer)
        if is_written:
            table |= packer.new
            requests.stored(request)
            written.append((stored, {"model": "m", "messages": [{"said": text} for text in messages]}))
    reader = RequestReader(table)
    assert [reader.whole(stored) for stored, _ in written] == [whole for _, whole in written]


@given(st.integers(0, 200), st.sampled_from(["", "short", "long " * 400]), st.sampled_from([None, "item"]))
def test_a_split_view_joins_to_what_it_was(labels, prompt, item):
    told = Told(prompt=prompt, omitted=tuple(f"step[{number}]" for number in range(labels)))
    record = StepRecord(step=(Part("step", item=item),), status="done", told=told)
    stored, parts = split_view(record)
    assert join_view(stored, parts.get) == record
    assert len(stored.told.omitted) < 64
