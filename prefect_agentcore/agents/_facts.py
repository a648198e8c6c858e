"""Letting an agent look up the facts that did not fit in its view."""

from prefect_agentcore._common import one_line
from prefect_agentcore.results import Fact, ResultsView, key_of, render_fact

_FACTS_A_PAGE = 50


def hides_facts(view: ResultsView) -> bool:
    """Whether the prompt leaves out a fact, or a detail of one."""
    shown = {line.removesuffix(" (reported)") for line in view.prompt.split("\n")}
    return any(render_fact(fact) not in shown for fact in view.facts())


def look_up(view: ResultsView, *, name: str | None, kind: str | None, step: str | None, skip: int) -> str:
    """One page of the facts that match, as text for a model."""

    def matches(fact: Fact) -> bool:
        return kind in (None, "", fact.kind) and (name or "").casefold() in fact.name.casefold()

    found = [
        f"{render_fact(fact, reported=key_of(fact) in entry.reported)}; from {one_line(entry.label)}"
        for entry in view.entries()
        if step in (None, "", entry.step, entry.label)
        for fact in filter(matches, entry.facts)
    ]
    page = found[skip : skip + _FACTS_A_PAGE]
    if (rest := len(found) - skip - len(page)) > 0:
        page.append(f"({rest} more: narrow the search, or set skip to {skip + _FACTS_A_PAGE}.)")
    return "\n".join(page) or "No fact matches."
