"""A bucket with the settings under which it keeps artifacts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from prefect_agentcore.artifacts._box import ArtifactBox
from prefect_agentcore.artifacts._clock import Clock
from prefect_agentcore.artifacts._retention import Retention
from prefect_agentcore.artifacts._scope_storage import ScopeStorage
from prefect_agentcore.artifacts._scopes import scope_prefix
from prefect_agentcore.artifacts._tickets import Ticket
from prefect_agentcore.storage import Bucket


@dataclass(frozen=True)
class Shelf:
    """Holds one box for each scope. It can be pickled."""

    bucket: Bucket
    retention: Retention = field(default_factory=Retention)
    digest: bool = True
    clock: Clock = field(default_factory=Clock, compare=False)

    def scope(
        self,
        *,
        tenant: str | None = None,
        principal: str | None = None,
        conversation: str | None = None,
        run_id: str | None = None,
        on_put: Callable[[Ticket], object] | None = None,
    ) -> ArtifactBox:
        """The scope's box. Each put records `run_id` as its origin, and then passes its ticket to `on_put`.

        For an async put, `on_put` runs in another thread, with the caller's context variables.
        """
        prefix = scope_prefix(tenant, principal, conversation, self.bucket.limits)
        storage = ScopeStorage(self.bucket, prefix, self.retention, self.digest, self.clock)
        return ArtifactBox(storage, run_id=run_id, on_put=on_put)
