from pathlib import Path

from hypothesis import given, strategies as st

from prefect_agentcore import Fact
from tests.results.ledger import Graph, shown, types

NOWHERE = Path("/nonexistent")


def facts_of(name, count=3):
    return types(
        *(f"{name}{n}" for n in range(count)), signature="(a long signature that only the full form has)"
    )


def chain(names, graph=None, **options_by_step):
    graph = graph or Graph(NOWHERE)
    for before, name in zip([None, *names], names, strict=False):
        graph.run(name, *filter(None, [before]), facts=facts_of(name), **options_by_step.get(name, {}))
    return graph


def test_an_empty_view_adds_nothing_to_a_prompt():
    view = Graph(NOWHERE).view()
    assert (view.prompt, view.sections, view.omitted, view.facts()) == ("", (), (), [])


def test_steps_inside_the_window_are_full_and_the_rest_are_names():
    assert shown(chain("abcd").view("d")) == {"a": "names", "b": "names", "c": "full", "d": "full"}
    assert set(shown(chain("abcd", Graph(NOWHERE, window=0)).view("d")).values()) == {"names"}
    assert shown(chain("abcd", a={"window": 4}, c={"window": 1}).view("d")) == {
        "a": "full",
        "b": "names",
        "c": "names",
        "d": "full",
    }


def test_depth_is_the_shortest_way():
    assert shown(chain("abcd").view("d", "a"))["a"] == "full"


def test_omit_beats_full_for_which_beats_the_window():
    graph = chain(
        "abcde", a={"full_for": "*"}, b={"full_for": ["docs"]}, e={"full_for": "*", "omit_for": ["docs"]}
    )
    docs = graph.view("e", name="docs")
    assert shown(docs) == {"a": "full", "b": "full", "c": "names", "d": "full"}
    assert (docs.omitted, len(docs.facts(step="e"))) == ((), 3)
    assert shown(graph.view("e", name="api")) == {
        "a": "full",
        "b": "names",
        "c": "names",
        "d": "full",
        "e": "full",
    }


def test_the_four_passes_go_oldest_first_and_reach_named_entries_last():
    named = {"full_for": ["reader"]}
    graph = chain("abcd", Graph(NOWHERE, window=9), a=named, b={"full_for": "*"}, c=named)
    for entry in graph.view("d").entries():
        assert len(entry.compact) < len(entry.full)
    stages = []
    for budget in range(len(graph.view("d").prompt), 0, -1):
        stage = "".join(shown(graph.view("d", max_chars=budget)).get(name, "-")[0] for name in "abcd")
        stages += [stage] if stage not in stages else []
    order = ["ffff", "fnff", "fnfn", "f-fn", "f-f-", "n-f-", "n-n-", "--n-", "----"]
    # The first drop also pays for the notice, so it may take the next entry with it.
    assert stages in (order, [stage for stage in order if stage != "f-fn"])


def test_dropped_entries_are_named_and_can_still_be_queried():
    graph = chain([f"step{n:02}" for n in range(40)])
    view = graph.view("step39", max_chars=1500)
    assert view.omitted == tuple(f"step{n:02}" for n in range(len(view.omitted)))
    assert f"{view.omitted[-1]} and " in view.prompt.rpartition("Left out for space: ")[2]
    assert [fact.name for fact in view.facts(kind="type", step="step00")] == ["step000", "step001", "step002"]
    assert len(view.facts(name="step001")) == 1
    assert view.facts(kind="endpoint") == []
    assert view.digest == graph.view("step39", max_chars=1500).digest != graph.view("step39").digest


def test_the_prompt_tells_reported_facts_from_those_that_code_read():
    graph = Graph(NOWHERE)
    graph.run("a", facts=types("Claimed", "Confirmed"), extract=lambda _: types("Confirmed", "Found"))
    preamble, _, section = graph.view("a").prompt.partition("### a\n")
    assert section.splitlines() == ["- type `Claimed` (reported)", "- type `Confirmed`", "- type `Found`"]
    assert '"reported"' in preamble


options = st.fixed_dictionaries(
    {},
    optional={
        "full_for": st.sampled_from(["*", "reader"]),
        "omit_for": st.sampled_from(["reader", "other"]),
        "window": st.integers(0, 3),
    },
)
nodes = st.lists(st.tuples(st.sets(st.integers(0, 11)), st.integers(0, 12), options), min_size=1, max_size=12)


@given(nodes, st.integers(0, 3000))
def test_a_view_keeps_its_budget_cuts_no_entry_and_shows_only_ancestors(declared, budget):
    graph, ancestors = Graph(NOWHERE), {}
    for number, (candidates, count, entry_options) in enumerate(declared):
        after = [f"step{parent}" for parent in sorted(candidates) if parent < number]
        name = f"step{number}"
        ancestors[name] = {*after, *(ancestor for parent in after for ancestor in ancestors[parent])}
        view = graph.view(*after, max_chars=budget)
        entries = {entry.label: entry for entry in view.entries()}

        assert len(view.prompt) <= budget
        assert {*entries, *view.omitted} <= ancestors[name]
        assert {fact.attrs["by"] for fact in view.facts()} <= ancestors[name]
        for section in view.sections:
            assert section.text in (entries[section.step].full, entries[section.step].compact)
            assert section.text in view.prompt
        assert view.prompt == graph.view(*reversed(after), max_chars=budget).prompt
        made = [Fact(kind="type", name=f"{name}_{n}", attrs={"by": name}) for n in range(count)]
        graph.run(name, *after, facts=made, **entry_options)
