import dataclasses
import pickle
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from prefect_agentcore import EntryOptions, Fact
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.results import SummaryOptions
from tests.results.ledger import Graph, types

NOWHERE = Path("/nonexistent")
texts = st.text(st.sampled_from("ab #-`\n\r\x0b\x85\u2028\x1b"), min_size=1, max_size=30)
names = texts.filter(str.strip)
facts = st.builds(
    Fact,
    kind=st.sampled_from(["type", "file"]) | names,
    name=names,
    path=st.none() | texts,
    specifier=st.none() | texts,
    signature=st.none() | texts,
    members=st.lists(texts, max_size=2),
    ref=st.none() | texts,
    attrs=st.dictionaries(texts, texts, max_size=2),
)


def entry_of(found, summary=None, name="models", **options):
    graph = Graph(NOWHERE, summarize=lambda request: summary)
    return graph.run(name, extract=lambda _: found, summary=summary is not None, **options)


def test_the_full_form_has_one_line_for_each_fact_with_files_last():
    entry = entry_of(
        [
            Fact(kind="file", name="a.py", path="./a.py"),
            Fact(
                kind="type", name="Order", members=["id: int", "total"], specifier="shop", path="src\\shop.py"
            ),
            Fact(
                kind="symbol", name="load", signature="(id:\n   int)", attrs={"z": "1", "a": "2"}, ref="Order"
            ),
        ]
    )
    assert entry.full.splitlines() == [
        "### models",
        "- symbol `load`: (id: int); a=2; z=1; see `Order`",
        "- type `Order` {id: int, total}; import from `shop`; in `src/shop.py`",
        "- file `a.py`",
    ]
    assert entry.compact.splitlines() == [
        "### models (names only)",
        "- symbol: `load`",
        "- type: `Order`",
        "- file: `a.py`",
    ]


def test_a_cap_keeps_whole_facts_and_counts_the_rest():
    entry = entry_of(types(*(f"Name{n:02}" for n in range(30))), max_chars=200, max_compact_chars=80)
    assert entry.full.endswith("- type `Name10`\n- (19 more)")
    assert entry.compact.endswith("`Name02`\n- (27 more)")
    assert len(entry.facts) == 30


@given(
    st.lists(facts, max_size=12),
    st.none() | texts | st.just("long " * 200),
    names,
    st.integers(80, 400),
    st.booleans(),
)
def test_no_form_exceeds_its_cap_or_lets_text_start_a_line(found, summary, name, cap, partial):
    entry = entry_of(found, summary, name * 9, max_chars=cap, max_compact_chars=80, partial=partial)
    if entry is None:
        return
    assert len(entry.full) <= cap
    assert len(entry.compact) <= min(80, len(entry.full))
    for text in filter(None, (entry.full, entry.compact)):
        heading, *lines = text.splitlines()
        assert heading.startswith("### ")
        assert all(line.startswith(("- ", "Summary (unverified): ")) for line in lines)
        assert "\x1b" not in text


@given(st.lists(facts, min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_the_order_of_facts_never_counts(found, dice):
    found += [dataclasses.replace(found[0], signature="a rival under the same key")]
    first, second = entry_of(found), entry_of(dice.sample(found, len(found)))
    assert (first.facts, first.full, first.compact) == (second.facts, second.full, second.compact)


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ({"summary": "Uses\nUUIDs."}, "Uses UUIDs."),
        ({"risks": ["a", "b"], "choice": "REST"}, "choice: REST; risks: a, b"),
        ("One two three four five six. Seven eight nine", "One two three four five six.…"),
        ("x" * 99, "x" * 34 + "…"),
    ],
)
def test_a_summary_is_flattened_cut_and_marked_unverified(answer, text):
    requests = []

    async def summarize(request):
        requests.append(request)
        return answer

    options = SummaryOptions(instructions="Name the risks.", max_chars=35)
    entry = Graph(NOWHERE, summarize).run("plan", facts=types("Order"), files=["a.py"], summary=options)
    assert entry.full.endswith(f"\nSummary (unverified): {text}")
    assert "Summary" not in entry.compact
    (request,) = requests
    assert request.schema["required"] == ["summary"]
    assert all(part in request.prompt for part in ("Name the risks.", "35 characters", "`Order`", "- a.py"))


def test_an_entry_with_only_a_summary_says_so_and_an_empty_one_shows_nothing():
    assert entry_of([], "Nothing to read.").source == "summarized"
    assert entry_of([]) is None
    assert entry_of([], partial=True).full == "### models (partial)"


def test_entries_and_facts_cannot_be_changed():
    attrs = {"a": "1"}
    entry = entry_of(types("Order", attrs=attrs, members=["id"]))
    attrs["a"] = "2"
    (fact,) = pickle.loads(pickle.dumps(entry)).facts
    assert (dict(fact.attrs), fact.members, len({fact, *entry.facts})) == ({"a": "1"}, ("id",), 1)
    with pytest.raises(TypeError):
        fact.attrs["a"] = "3"
    with pytest.raises(dataclasses.FrozenInstanceError):
        entry.facts = ()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Fact(kind="type", name=" "),
        lambda: Fact(kind="type", name="A", attrs={"line": 3}),
        lambda: Fact(kind="type", name="A", members="id"),
        lambda: EntryOptions(window=-1),
        lambda: EntryOptions(max_chars=10),
        lambda: EntryOptions(full_for=[1]),
    ],
)
def test_a_malformed_fact_or_option_is_refused(make):
    with pytest.raises(InvalidInputError):
        make()
