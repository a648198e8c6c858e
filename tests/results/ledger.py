"""Drives the ledger's core through a graph of steps, without Prefect, so that property tests are quick."""

from prefect_agentcore import EntryOptions, Fact
from prefect_agentcore.results import ResultsView
from prefect_agentcore.results._budget import cut
from prefect_agentcore.results._extraction import Extraction, Producer
from prefect_agentcore.results._facts import as_extractors
from prefect_agentcore.results._history import History, Reach
from prefect_agentcore.results._options import Settings
from prefect_agentcore.results._view import Recorded


def types(*names, **fields):
    return [Fact(kind="type", name=name, **fields) for name in names]


class Graph:
    def __init__(self, workdir, summarize=None, **settings):
        self.warnings = []
        self._recipes = {}
        self._after = {}
        self._extraction = Extraction(
            workdir=workdir,
            state={},
            settings=Settings(**settings),
            warn=self.warnings.append,
            recipes=self._recipes,
            summarize=summarize,
        )

    def run(self, name, *after, facts=(), files=(), extract=(), partial=False, **options):
        """End a step. Gives its entry."""
        history, reach = self._before(after)
        self._recipes[name] = as_extractors(extract)
        producer = Producer(
            id=name,
            step=name,
            label=name,
            order=(len(self._after),),
            extractors=self._recipes[name],
            recipe=name,
            options=EntryOptions(**options),
        )
        made = self._extraction.contribute(
            producer, history, Recorded(tuple(files), tuple(facts)), partial=partial
        )
        self._after[name] = history.absorb(made.entries), reach.adding(made)
        return made.entry

    def view(self, *after, name="reader", max_chars=None):
        history, reach = self._before(after)
        budget = self._extraction.settings.max_chars if max_chars is None else max_chars
        return ResultsView(history, cut(history, reach, {name}, budget))

    def _before(self, after):
        points = [self._after[name] for name in after]
        history = History().absorb(entry for history, _ in points for entry in history.entries.values())
        return history, Reach.after(reach for _, reach in points)


def shown(view):
    """Each section's label, with how it is shown."""
    return {s.step: "names" if "names only" in s.text.partition("\n")[0] else "full" for s in view.sections}
