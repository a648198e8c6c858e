"""One execution of one step. It may be in another thread, process or machine than its turn."""

from prefect_agentcore.pipelines._step._attempt import Attempt as Attempt
from prefect_agentcore.pipelines._step._context import StepContext as StepContext
from prefect_agentcore.pipelines._step._deps import Deps as Deps
from prefect_agentcore.pipelines._step._execution import Execution as Execution
from prefect_agentcore.pipelines._step._faults import (
    LOST_WORKER as LOST_WORKER,
    outside_cause as outside_cause,
)
from prefect_agentcore.pipelines._step._ledger import as_declared_now as as_declared_now, post as post
from prefect_agentcore.pipelines._step._loops import task_loop as task_loop
from prefect_agentcore.pipelines._step._parameters import BodyParameters as BodyParameters
from prefect_agentcore.pipelines._step._points import LAST as LAST, Point as Point, Slot as Slot
from prefect_agentcore.pipelines._step._reporter import Reporter as Reporter
from prefect_agentcore.pipelines._step._reuse import Reuse as Reuse, copy_artifacts as copy_artifacts
from prefect_agentcore.pipelines._step._run_files import RunFiles as RunFiles
from prefect_agentcore.pipelines._step._setup import Setup as Setup, local_roots as local_roots
from prefect_agentcore.pipelines._step._step_folder import (
    MAX_NAMED as MAX_NAMED,
    LentFolder as LentFolder,
    in_the_way as in_the_way,
    last_recorded as last_recorded,
)
from prefect_agentcore.pipelines._step._stopping import StopSignal as StopSignal
from prefect_agentcore.pipelines._step._watched_files import (
    Digests as Digests,
    WatchList as WatchList,
    differences as differences,
    unmatched as unmatched,
    without_left_out as without_left_out,
)
from prefect_agentcore.pipelines._step._work import Assignment as Assignment
