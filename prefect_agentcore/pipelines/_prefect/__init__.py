"""The engine's only use of Prefect: flows, tasks, states, forms and task runners."""

from prefect_agentcore.pipelines._prefect._flow_calls import FlowCall as FlowCall
from prefect_agentcore.pipelines._prefect._flow_runs import loading as loading
from prefect_agentcore.pipelines._prefect._flows import (
    FLOW_OPTIONS as FLOW_OPTIONS,
    FlowDecorator as FlowDecorator,
    bound_arguments as bound_arguments,
    checked_parameters as checked_parameters,
    make_flow as make_flow,
    task_option_faults as task_option_faults,
)
from prefect_agentcore.pipelines._prefect._forms import (
    store_submitted_if_reachable as store_submitted_if_reachable,
)
from prefect_agentcore.pipelines._prefect._run_logger import without_run_logger as without_run_logger
from prefect_agentcore.pipelines._prefect._shared_loop_runner import (
    SharedLoopTaskRunner as SharedLoopTaskRunner,
)
from prefect_agentcore.pipelines._prefect._waking import wake_deployment as wake_deployment
