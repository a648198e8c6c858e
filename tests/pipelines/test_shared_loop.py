"""`SharedLoopTaskRunner`, in plain flows and in pipelines."""

import asyncio
import pickle
import sys
import threading
import time

import anyio.to_thread
import cloudpickle
import pytest
from prefect import allow_failure, flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed, wait
from prefect.utilities.annotations import quote

from prefect_agentcore import SharedLoopTaskRunner, pipeline, step
from tests.support.every_shape import every_shape, outcome
from tests.support.pipelines import flow_of, python, write_script

shared_flow = flow(task_runner=SharedLoopTaskRunner())
uncached = task(cache_policy=NO_CACHE)


@uncached
async def loop_id():
    return id(asyncio.get_running_loop())


@uncached
async def double(number):
    await asyncio.sleep(0.05)
    return number * 2


@uncached
def increment(number):
    return number + 1


@uncached
async def broken():
    raise ValueError("it broke")


def fan_out(body, count):
    work = step(body, name="work", for_each="items", concurrency=count, timeout_seconds=240)
    return flow_of(work, initial={"items": list(range(count))}, task_runner=SharedLoopTaskRunner())


def blocking_warnings(caplog):
    return [message for message in caplog.messages if "blocking the shared event loop" in message]


def test_async_tasks_of_every_flow_run_share_one_loop():
    @shared_flow
    def sync_flow():
        return {loop_id.submit().result() for _ in range(3)}

    @shared_flow
    async def async_flow():
        return {loop_id.submit().result()}

    assert len(sync_flow() | sync_flow() | asyncio.run(async_flow())) == 1


def test_sync_tasks_get_threads():
    barrier = threading.Barrier(3, timeout=60)
    meet = uncached(lambda number: barrier.wait())
    assert sorted(shared_flow(lambda: meet.map(range(3)).result())()) == [0, 1, 2]


def test_futures_are_arguments_and_map_and_wait_for_work():
    @uncached
    async def total(numbers):
        return sum(numbers["all"])

    @shared_flow
    def numbers():
        doubled = double.map(increment.map(double.map([1, 2, 3])))
        last = total.submit({"all": doubled}, wait_for=[double.submit(0)])
        assert len(list(as_completed(doubled))) == 3
        assert not wait([last], timeout=60).not_done
        return last.result()

    assert numbers() == 30


def test_a_failure_holds_back_what_depends_on_it_unless_it_is_allowed():
    @shared_flow
    def states():
        failed = broken.submit()
        futures = [failed, double.submit(failed), double.submit(1, wait_for=[allow_failure(failed)])]
        wait(futures)
        return [future.state.name for future in futures]

    assert states() == ["Failed", "NotReady", "Completed"]


def test_a_done_callback_gets_the_result():
    results, called = [], threading.Event()

    @shared_flow
    def calling_back():
        double.submit(2).add_done_callback(lambda future: (results.append(future.result()), called.set()))
        assert called.wait(60)

    calling_back()
    assert results == [4]


def test_retries_and_time_outs_work():
    tries = []

    @task(retries=2, timeout_seconds=1)
    async def slow_at_first():
        tries.append(None)
        if len(tries) < 3:
            await asyncio.Event().wait()
        return len(tries)

    assert shared_flow(lambda: slow_at_first.submit().result())() == 3


def test_tasks_share_one_prefect_client_that_works():
    @uncached
    async def client_id(number):
        async with get_client() as client:
            await client.hello()
        return id(client)

    assert len(set(shared_flow(lambda: client_id.map(range(5)).result())())) == 1


def test_tasks_submit_tasks_and_wait_for_them():
    @uncached
    def middle(number):
        return double.submit(number).result()

    @uncached
    async def outer(number):
        first = double.submit(number)
        await asyncio.sleep(0.01)
        return middle.submit(first).result() + sum(double.map([1, 2]).result())

    @shared_flow
    def nesting():
        return [*outer.map([1, 2]).result(), middle.submit(5).result()]

    assert nesting() == [10, 14, 10]


def test_a_task_that_awaits_another_keeps_it_on_the_loop():
    @uncached
    async def outer():
        return await loop_id() == id(asyncio.get_running_loop())

    assert shared_flow(lambda: outer.submit().result())()


@pytest.mark.slow
def test_tasks_call_flows_and_pipelines_that_use_the_runner_too():
    @shared_flow
    async def async_child():
        return double.submit(1).result()

    @shared_flow
    def sync_child():
        return double.submit(2).result()

    @step
    async def inner(ctx):
        return {"loop": id(asyncio.get_running_loop())}

    @pipeline(steps=[inner], task_runner=SharedLoopTaskRunner())
    async def async_pipeline():
        pass

    @uncached
    async def outer():
        assert (await async_pipeline()).state["loop"] == id(asyncio.get_running_loop())
        assert flow_of(inner, task_runner=SharedLoopTaskRunner())().state["loop"]
        return await async_child() + sync_child()

    assert shared_flow(lambda: outer.submit().result() + sync_child())() == 10


@pytest.mark.slow
def test_blocking_on_a_future_of_the_same_loop_is_an_error_and_no_deadlock():
    released = asyncio.Event()

    @uncached
    async def held():
        await released.wait()

    @uncached
    async def impatient(future):
        try:
            future.result()
        finally:
            released.set()

    with pytest.raises(RuntimeError, match="to_thread"):
        shared_flow(lambda: impatient.submit(quote(held.submit())).result())()


def test_a_flow_ends_only_after_the_tasks_that_have_begun():
    begun, ended = threading.Event(), []

    @uncached
    async def slow():
        begun.set()
        await asyncio.sleep(0.3)
        ended.append("slow")

    @shared_flow
    def failing():
        slow.submit()
        begun.wait(60)
        raise ValueError("the flow broke")

    with pytest.raises(ValueError, match="the flow broke"):
        failing()
    assert ended == ["slow"]


def test_an_interrupted_flow_cancels_its_tasks():
    begun, cancelled = threading.Event(), threading.Event()

    @uncached
    async def endless():
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    @shared_flow
    def interrupted():
        double.submit(endless.submit())
        begun.wait(60)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert cancelled.is_set()


def test_the_loop_outlives_a_task_that_exits():
    @uncached
    async def leave():
        sys.exit(1)

    with pytest.raises(SystemExit):
        shared_flow(lambda: leave.submit().result())()
    assert shared_flow(lambda: double.submit(1).result())() == 2


@pytest.mark.filterwarnings("ignore:.*without a flow run id")
def test_a_runner_is_duplicated_and_pickled_without_its_state():
    with SharedLoopTaskRunner() as runner:
        assert runner.submit(double, {"number": 1}).result() == 2
        copies = [runner.duplicate(), pickle.loads(cloudpickle.dumps(runner))]
    for copy in copies:
        assert copy == runner
        with pytest.raises(RuntimeError, match="not started"):
            copy.submit(double, {"number": 1})
        with copy:
            assert copy.submit(double, {"number": 2}).result() == 4


@pytest.mark.slow
def test_a_pipeline_gives_the_same_state_log_and_views_as_on_threads(tmp_path):
    (threads := tmp_path / "threads").mkdir()
    (shared := tmp_path / "shared").mkdir()
    run = every_shape.with_options(task_runner=SharedLoopTaskRunner())(str(shared))
    assert outcome(run) == outcome(every_shape(str(threads)))


def test_steps_share_a_semaphore_run_after_run():
    semaphore, inside = asyncio.Semaphore(2), set()

    async def work(ctx):
        async with semaphore:
            inside.add(ctx.item)
            await asyncio.sleep(0.05)
            crowd = len(inside)
            inside.remove(ctx.item)
        return crowd

    for _ in range(2):
        assert max(fan_out(work, 8)().state["work"]) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("to_thread", [asyncio.to_thread, anyio.to_thread.run_sync])
def test_every_step_can_have_a_thread_at_once(to_thread):
    barrier = threading.Barrier(50, timeout=120)

    async def work(ctx):
        return await to_thread(barrier.wait)

    assert sorted(fan_out(work, 50)().state["work"]) == list(range(50))


@pytest.mark.parametrize("how", ["waits", "computes", "waits in a task of its own"])
def test_a_task_that_blocks_the_loop_is_named_once(caplog, how):
    async def block():
        deadline = time.monotonic() + 120
        while not blocking_warnings(caplog) and time.monotonic() < deadline:
            if how != "computes":
                time.sleep(0.3)

    @uncached
    async def hog():
        await (asyncio.create_task(block()) if "task" in how else block())
        time.sleep(0.3)

    shared_flow(lambda: wait([double.submit(1), hog.submit()]) and None)()
    [warning] = blocking_warnings(caplog)
    assert warning.startswith(f"Task 'hog' is blocking the shared event loop at {__file__}:")


@pytest.mark.slow
def test_five_hundred_steps_run_at_once_on_few_file_handles_and_none_is_blamed(work_folder):
    script = """
        import asyncio, resource
        from prefect_agentcore import SharedLoopTaskRunner, pipeline, step

        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        everyone = asyncio.Barrier(500)

        @step(for_each="items", concurrency=500, timeout_seconds=300)
        async def work(ctx):
            return await everyone.wait()

        @pipeline(steps=[work], task_runner=SharedLoopTaskRunner())
        def crowd():
            return {"items": list(range(500))}

        print(len(set(crowd().state["work"])))
    """
    done = python(write_script(work_folder / "crowd.py", script), env={"PREFECT_LOGGING_LEVEL": "WARNING"})
    assert done.stdout == "500\n", done.stderr
    assert "blocking the shared event loop" not in done.stderr
