"""The event loop that a step's body runs on, and advice for one that used something of another."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect_agentcore._common import BackgroundLoop, borrowing, keep_awake, running_loop
from prefect_agentcore.pipelines._step._faults import linked_errors

task_loop = BackgroundLoop("agentcore-tasks")
"""The loop that async steps share, if their pipeline asks for that."""

# asyncio, fastmcp and aiohttp raise no error of a class of its own for this.
_SYMPTOMS = (
    "Event loop is closed",
    "bound to a different event loop",
    "attached to a different loop",
    "belongs to a different loop",
    "belongs to an event loop that is stopped",
    "invoked on an event loop other than the current one",
    "Timeout context manager should be used inside a task",
)
_CAUSE = "This step used something, such as a client or a lock, that is bound to another event loop."
_ON_ITS_OWN_LOOP = (
    "Each async step has a loop of its own. "
    "Set task_runner=SharedLoopTaskRunner() on the pipeline, or make it inside the step."
)
_ON_THE_SHARED_LOOP = (
    "Async steps share one loop here, so a sync step or code outside the pipeline has used it too. "
    "Use it only in async steps, or make it inside the step."
)
_IN_A_SYNC_STEP = (
    "A sync step shares no loop. Make it inside the step, "
    "or make the step async and set task_runner=SharedLoopTaskRunner() on the pipeline."
)


@contextmanager
def guarding_loops() -> Iterator[None]:
    """Around a step's body: it may borrow shared connections, and a loop fault gets advice as a note."""
    if running_loop():
        keep_awake()
    try:
        with borrowing():
            yield
    except Exception as error:
        if _is_loop_fault(error) and not loop_advice(error):
            error.add_note(f"{_CAUSE} {_remedy()}")
        raise


def loop_advice(error: BaseException) -> str | None:
    """The advice that `guarding_loops` gave this error."""
    notes = getattr(error, "__notes__", ())
    return next((note for note in notes if str(note).startswith(_CAUSE)), None)


def _is_loop_fault(error: BaseException) -> bool:
    """Whether it comes from something bound to another or a closed loop, however it was wrapped."""
    messages = [str(each) for each in linked_errors(error) if isinstance(each, RuntimeError | ValueError)]
    return any(symptom in message for message in messages for symptom in _SYMPTOMS)


def _remedy() -> str:
    if task_loop.is_current():
        return _ON_THE_SHARED_LOOP
    if running_loop():
        return _ON_ITS_OWN_LOOP
    return _IN_A_SYNC_STEP
