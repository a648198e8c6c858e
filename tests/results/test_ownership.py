import os

import pytest

from prefect_agentcore import Extractor, Fact
from prefect_agentcore.extractors import python_symbols
from tests.results.ledger import Graph, types

MODELS = python_symbols("models.py")


@pytest.fixture
def models(tmp_path):
    (path := tmp_path / "models.py").write_text("class Order: ...\n")
    return path


@pytest.fixture
def graph(tmp_path):
    return Graph(tmp_path, summarize=lambda request: "It defines Order.")


def owned(view):
    return {entry.label: [fact.name for fact in entry.facts] for entry in view.entries()}


def test_a_fact_stays_with_the_first_step_that_stated_it(graph):
    graph.run("a", facts=types("Order"))
    graph.run("b", "a", facts=types("Order", "Line"))
    assert owned(graph.view("b")) == {"a": ["Order"], "b": ["Line"]}


def test_a_recorded_fact_wins_over_an_extracted_one(graph, models):
    mine = Fact(kind="type", name="Order", specifier="models", signature="mine")
    assert graph.run("a", facts=[mine], extract=MODELS).facts == (mine,)


def test_a_changed_signature_replaces_the_old_one_without_any_refresh(graph):
    graph.run("a", facts=types("load", signature="(id)"), refresh=False)
    graph.run("b", "a", facts=types("load", signature="(id, tenant)"))
    assert [fact.signature for fact in graph.view("b").facts()] == ["(id, tenant)"]
    assert [fact.signature for fact in graph.view("a").facts()] == ["(id)"]


def test_of_two_siblings_that_state_one_fact_only_one_owns_it(graph):
    graph.run("a", facts=types("Order"))
    graph.run("b", facts=types("Order"))
    assert owned(graph.view("b", "a")) == owned(graph.view("a", "b")) == {"a": ["Order"], "b": []}


def test_a_renamed_class_never_lingers_even_if_nobody_recorded_the_edit(graph, models):
    graph.run("models", extract=MODELS, summary=True)
    stamp = models.stat()
    models.write_text("class Sales: ...\n")
    os.utime(models, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    graph.run("rename", "models")
    view = graph.view("rename")
    (entry,) = view.entries()
    assert (entry.revision, entry.summary, owned(view)) == (2, None, {"models": ["Sales"]})
    assert "Order" not in view.prompt


def test_only_the_editors_descendants_see_the_new_revision(graph, models):
    graph.run("models", extract=MODELS)
    graph.run("docs", "models")
    models.write_text("class Sale: ...\n")
    graph.run("rename", "models")
    assert owned(graph.view("docs")) == {"models": ["Order"]}
    assert owned(graph.view("docs", "rename")) == owned(graph.view("rename", "docs")) == {"models": ["Sale"]}


def test_a_step_does_not_refresh_its_sibling(graph, models):
    graph.run("models", extract=MODELS)
    models.write_text("class Sale: ...\n")
    graph.run("sibling", files=["models.py"])
    assert {entry.label: entry.revision for entry in graph.view("models", "sibling").entries()}["models"] == 1


def test_a_refresh_keeps_reported_facts_and_replaces_pathless_extracted_ones(graph, models):
    def count(given):
        return [Fact(kind="count", name=str(len(models.read_text().splitlines())))]

    note = Fact(kind="note", name="generated", path="models.py")
    graph.run("models", facts=[note], extract=[MODELS, count])
    models.write_text("class Order: ...\nclass Line: ...\n")
    graph.run("edit", "models")
    assert owned(graph.view("edit")) == {"models": ["2", "generated", "Line", "Order"]}
    models.unlink()
    graph.run("delete", "edit")
    assert owned(graph.view("delete")) == {"models": []}


def test_an_edit_that_changes_no_fact_makes_no_revision(graph, models):
    graph.run("models", extract=MODELS)
    models.write_text("# A comment.\nclass Order: ...\n")
    graph.run("comment", "models")
    assert graph.view("comment").entries()[0].revision == 1


@pytest.mark.parametrize(("settings", "options"), [({"refresh": False}, {}), ({}, {"refresh": False})])
def test_refresh_can_be_switched_off(tmp_path, models, settings, options):
    graph = Graph(tmp_path, **settings)
    graph.run("models", extract=MODELS, **options)
    models.write_text("class Sale: ...\n")
    graph.run("rename", "models")
    assert owned(graph.view("rename")) == {"models": ["Order"]}


def test_extractors_are_given_their_scopes_and_the_recorded_files(graph, models, tmp_path):
    given = []
    scoped = Extractor(given.append, lambda _: ["./b.txt", tmp_path / "a.txt"])
    entry = graph.run("step", files=[" sub\\\\c.txt", str(models)], extract=[scoped, given.append])
    assert entry.files == given[0].files == given[1].files == ("a.txt", "b.txt", "models.py", "sub/c.txt")
    assert (given[0].changed, given[0].step, given[0].workdir) == (
        ("models.py", "sub/c.txt"),
        "step",
        tmp_path,
    )


def test_a_failing_extractor_scope_or_summary_only_warns(tmp_path, models):
    graph = Graph(tmp_path, summarize=lambda request: 1 / 0)
    broken = [
        Extractor(lambda _: 1 / 0, name="routes"),
        Extractor(lambda _: [], lambda _: 1 / 0),
        lambda _: ["text"],
    ]
    entry = graph.run("a", extract=[*broken, MODELS], summary=True)
    assert ([fact.name for fact in entry.facts], entry.summary) == (["Order"], None)
    assert len(graph.warnings) == 4
    assert "Extractor 'routes' failed for 'a': ZeroDivisionError" in graph.warnings[1]
