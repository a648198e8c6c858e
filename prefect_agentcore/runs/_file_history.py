"""The history of a run's work folder in its store: git packs, and the documents that name their trees."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prefect_agentcore._common import RecordError, StorageError, encode
from prefect_agentcore.files import EMPTY_TREE, OutsideEdit, Repository, Timeline
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._journal import Journal

SAVED_NAME_CHARS = 10
_PACKS = "files/packs/"
_MAX_COMPARED = 200


@dataclass(frozen=True, kw_only=True)
class FolderStart:
    """The work folder as the run found it. A rerun has that of its source.

    Attributes:
        first_run: The run that found it. Runs that share this are versions of one piece of work.
        ignored: What the rules ignored then. It stays so, even if a step deletes a rule.
    """

    tree: str
    first_run: str
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FolderState:
    """What the run last knew of the real folder.

    Attributes:
        place: A digest of the machine's name and the folder's path.
        left: What the folder held.
        recorded: The same, without what an unfinished attempt did after its last recorded tool call.
        edits: How many outside edits there have been.
        busy_since: Set while a step or a rollback may be changing the folder.
    """

    place: str
    left: str
    recorded: str
    edits: int = 0
    busy_since: float | None = None
    turn: int = 0
    at: float = 0


@dataclass(frozen=True, kw_only=True)
class Saved:
    """A version of a folder that a person may want back. `other` is the one to compare it with."""

    tree: str
    other: str
    reason: str
    at: float

    @property
    def name(self) -> str:
        return self.tree[:SAVED_NAME_CHARS]


@dataclass(frozen=True)
class StoredFiles:
    """Reads one run's history."""

    folder: Folder

    def start(self) -> FolderStart | None:
        """None if the run does not track files."""
        return self.folder.read(FolderStart, "files/start.json")

    def state(self) -> FolderState | None:
        return self.folder.read(FolderState, "files/state.json")

    def edits(self) -> list[OutsideEdit]:
        """One counts once the state does, so a kill between the two writes cannot double it."""
        state = self.state()
        count = state.edits if state else 0
        edits = self.folder.read_all(OutsideEdit, "files/edits")[:count]
        if len(edits) < count:
            raise self._damaged("an outside edit is missing")
        return edits

    def saved(self) -> list[Saved]:
        return sorted(self.folder.read_all(Saved, "files/saved"), key=lambda saved: saved.at)

    def pack_names(self) -> list[str]:
        """In the order of their making."""
        prefix = self.folder.key(_PACKS)
        keys = self.folder.bucket.keys(prefix)
        return sorted(key.removeprefix(prefix) for key in keys if key.endswith(".pack"))

    def packs(self, names: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        keys = [self.folder.key(_PACKS + name) for name in names]
        return ((key.rpartition("/")[2], pack) for key, pack in self.folder.bodies_of(keys))

    def load_into(self, repository: Repository) -> None:
        for name, pack in self.packs(self.pack_names()):
            try:
                repository.unpack(pack)
            except StorageError as error:
                raise self._damaged(
                    f"pack {name}, or one before it, is corrupt or missing ({error})"
                ) from None

    def timeline(self, repository: Repository) -> Timeline | None:
        """With all its trees put in `repository`."""
        start = self.start()
        if start is None:
            return None
        self.load_into(repository)
        return Timeline(repository, start.tree, self.edits())

    def _damaged(self, how: str) -> RecordError:
        where = self.folder.key("files/")
        return RecordError(f"The history in {where} is damaged: {how}. Restore it from a backup.")


class FileHistory:
    """Writes one turn's part of the history. It travels to wherever a step runs on this machine.

    Args:
        command: The command line that reads the history.
    """

    def __init__(self, journal: Journal, repository: Repository, command: str) -> None:
        self.repository = repository
        self._journal = journal
        self._command = command
        self._stored = {EMPTY_TREE}
        self._borrowed: set[str] = set()
        # A pack needs earlier ones, so names must sort by time whatever the clocks of two machines say.
        self._clock_offset = -time.monotonic_ns()

    def take_over(self, sources: Iterable[StoredFiles]) -> None:
        """Copy into this run the packs that it lacks, and then load them all."""
        own, hold = StoredFiles(self._journal.folder), self._journal.outages.hold
        names = set(hold(own.pack_names))
        for source in sources:
            missing = [name for name in hold(source.pack_names) if name not in names]
            for name, pack in hold(lambda: list(source.packs(missing))):  # noqa: B023
                self._journal.put(_PACKS + name, pack)
                names.add(name)
        hold(lambda: own.load_into(self.repository))
        self._clock_offset += max((int(name.partition("-")[0]) for name in names), default=0)

    def borrow(self, other: Folder) -> None:
        """Make another run's trees usable here. What this run keeps of them, it stores itself."""
        if other.run_id not in self._borrowed:
            StoredFiles(other).load_into(self.repository)
            self._borrowed.add(other.run_id)

    def note_stored(self, *trees: str) -> None:
        """Trees that a stored document names, and that therefore need no pack."""
        self._stored.update(trees)

    def store(self, *trees: str, near: Sequence[str] = ()) -> None:
        """Do this before a record names a tree. `near` are stored trees that have much in common with it."""
        new = [tree for tree in dict.fromkeys(trees) if tree not in self._stored]
        if new:
            known = [tree for tree in dict.fromkeys(near) if tree in self._stored]
            pack = self.repository.pack(new, known[-_MAX_COMPARED:])
            name = f"{self._clock_offset + time.monotonic_ns():020d}-{new[-1][:SAVED_NAME_CHARS]}.pack"
            self._journal.put(_PACKS + name, pack, paid=True, trusting=True)
            self._stored.update(new)

    def save(self, tree: str, other: str, reason: str) -> str:
        """Keep a version that is about to be replaced. Gives the sentence that says how to get it back."""
        self.store(tree, other, near=[tree, other])
        saved = Saved(tree=tree, other=other, reason=reason, at=time.time())
        self._journal.put(f"files/saved/{saved.name}.json", encode(saved), trusting=True)
        return f"To get that back: {self._command} --saved {saved.name} --export FOLDER"

    def write_start(self, start: FolderStart) -> None:
        self._journal.put("files/start.json", encode(start))

    def write_edit(self, number: int, edit: OutsideEdit) -> None:
        self._journal.put(f"files/edits/{number:07d}.json", encode(edit))

    def write_state(self, state: FolderState) -> None:
        self._journal.put("files/state.json", encode(state), paid=True, trusting=True)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_stored": self._stored.copy(), "_borrowed": self._borrowed.copy()}
