"""The run record: the only source of a run's progress."""

from prefect_agentcore.runs._records import Question, RunStatus, Told
from prefect_agentcore.runs._run import Run, StepReport, StepStatus
from prefect_agentcore.runs._usage import Bill, Usage

__all__ = ["Bill", "Question", "Run", "RunStatus", "StepReport", "StepStatus", "Told", "Usage"]
