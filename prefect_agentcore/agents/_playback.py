"""What a call log needs of a recorded run, when a test replays one."""

from pathlib import Path
from typing import Protocol

from prefect_agentcore.results import Contribution
from prefect_agentcore.runs import Call, RaisedCall, Request


class Playback(Protocol):
    """The recorded calls of one step. With it, no call is made: each is found here, or the step ends."""

    @property
    def results(self) -> Contribution | None:
        """What later steps were told of the step, where today's extractors could not find that again."""

    def find(self, key: str) -> Call | None: ...

    def raised(self, key: str, earlier_tries: int) -> RaisedCall | None:
        """What a durable call raised after so many tries that raised too."""

    def answer_id(self, key: str) -> str:
        """That of a model's answer in which a secret is masked. Empty for any other."""

    def recorded_key(self, key: str, request: Request | None) -> str | None:
        """The key of the recorded call that answers a model request. Without one, the mismatch is noted."""

    def as_recorded(self, text: str) -> str:
        """Text that goes into a key, with the recorded run's folder and id in place of the replay's."""

    def repeat_edit(self, key: str, workdir: Path) -> None:
        """Write the files that a recorded tool call wrote."""

    def note_mismatch(self, what: str) -> None:
        """Say what the step does that the recorded one did not, in words that follow its name."""
