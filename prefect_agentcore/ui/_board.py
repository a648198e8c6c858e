"""The Prefect artifacts of one run: its report, its cards, and a signpost on each later flow run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import Artifact
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError

from prefect_agentcore.runs import Run, StepId, label_of, path_of, storage_name
from prefect_agentcore.ui._cards import Card
from prefect_agentcore.ui._markdown import escape, link
from prefect_agentcore.ui._publish import allowed_key, card_key, report_key

_PAGE = 200
_STEP = "agentcore.step"
_VERSION = "agentcore.version"


@dataclass(frozen=True)
class _Posted:
    """A card that is on the server."""

    id: UUID
    flow_run_id: UUID | None
    version: str


class Board:
    """Creates and updates a run's artifacts for one of its flow runs. Any request may raise."""

    def __init__(self, client: SyncPrefectClient, run: Run, flow_run_id: UUID) -> None:
        self._client = client
        self._run = run
        self._flow_run_id = flow_run_id
        self._report_key = report_key(run.pipeline)
        self._signpost_key = allowed_key(f"{run.pipeline}-resumed")
        self._report: Artifact | None = None
        self._has_signpost = False
        self._cards: dict[str, _Posted] = {}
        self._replaced: list[UUID] = []

    def load(self, flow_run_ids: Sequence[str]) -> None:
        """Find what these flow runs have published: in an earlier turn, or with a reply that was lost."""
        wanted = ArtifactFilter.model_validate(
            {"flow_run_id": {"any_": flow_run_ids}, "type": {"any_": ["markdown"]}, "key": {"exists_": True}}
        )
        found: list[Artifact] = []
        while True:
            batch = self._client.read_artifacts(artifact_filter=wanted, limit=_PAGE, offset=len(found))
            found += batch
            if len(batch) < _PAGE:
                break
        self._report, self._cards, self._replaced = None, {}, []
        for artifact in sorted(found, key=lambda artifact: artifact.created or self._run.created):
            metadata = artifact.metadata_ or {}
            if artifact.key == self._report_key and artifact.description == "Run summary":
                self._report = artifact
            elif artifact.key == self._signpost_key and artifact.flow_run_id == self._flow_run_id:
                self._has_signpost = True
            elif _STEP in metadata:
                self._note(metadata[_STEP], _Posted(artifact.id, artifact.flow_run_id, metadata[_VERSION]))

    def cards_of(self, steps: Iterable[StepId]) -> dict[str, UUID]:
        """The cards that these steps have, by label."""
        posted = ((label_of(step), self._cards.get(storage_name(step))) for step in steps)
        return {label: card.id for label, card in posted if card}

    def has(self, card: Card) -> bool:
        posted = self._cards.get(storage_name(card.step))
        return posted is not None and posted.version == card.version

    def put_report(self, markdown: str) -> None:
        if self._report:
            try:
                self._client.update_artifact(self._report.id, ArtifactUpdate(data=markdown))
            except (ObjectNotFound, PrefectHTTPStatusError) as error:
                if not _is_gone(error):
                    raise
                self._report = None  # Someone has deleted it.
        if self._report is None:
            self._report = self._create(markdown, self._report_key, "Run summary")
        if self._report.flow_run_id != self._flow_run_id and not self._has_signpost:
            report = link("its report", f"artifacts/artifact/{self._report.id}")
            text = f"This flow run continues run {escape(self._run.name)}. See {report}."
            self._create(text, self._signpost_key, f"Continues run {escape(self._run.name)}")
            self._has_signpost = True

    def put_card(self, card: Card, markdown: str, task_run_id: UUID | None) -> UUID:
        """An artifact cannot move to another task run, so a step's new card is a new artifact."""
        name = storage_name(card.step)
        key = card_key(self._run.pipeline, path_of(card.step))
        metadata = {_STEP: name, _VERSION: card.version}
        created = self._create(markdown, key, card.description, task_run_id, metadata)
        self._note(name, _Posted(created.id, self._flow_run_id, card.version))
        return created.id

    def delete_replaced(self, has_room: Callable[[], bool]) -> None:
        while self._replaced and has_room():
            with suppress(ObjectNotFound):
                self._client.delete_artifact(self._replaced[-1])
            self._replaced.pop()

    def _note(self, name: str, card: _Posted) -> None:
        """A flow run keeps one card for each step. That of an earlier one says how the step ended there."""
        earlier = self._cards.get(name)
        if earlier and earlier.flow_run_id == card.flow_run_id:
            self._replaced.append(earlier.id)
        self._cards[name] = card

    def _create(
        self,
        markdown: str,
        key: str | None,
        description: str,
        task_run_id: UUID | None = None,
        metadata: dict[str, str] | None = None,
    ) -> Artifact:
        artifact = ArtifactCreate(
            type="markdown",
            data=markdown,
            key=key,
            description=description,
            flow_run_id=self._flow_run_id,
            task_run_id=task_run_id,
            metadata_=metadata,
        )
        return self._client.create_artifact(artifact)


def _is_gone(error: ObjectNotFound | PrefectHTTPStatusError) -> bool:
    return isinstance(error, ObjectNotFound) or error.response.status_code == 404
