import asyncio
import datetime
import functools
from typing import Annotated

import pytest
from prefect.task_runners import ProcessPoolTaskRunner
from pydantic import BaseModel, Field

from prefect_agentcore import open_run, resume, step
from prefect_agentcore.errors import DeclarationError, StateError
from tests.support.pipelines import Switch, flow_of, python, statuses, write_script


class Line(BaseModel):
    unit_price: int = Field(0, alias="unitPrice")


class Order(BaseModel):
    day: datetime.date
    lines: list[Line]


ORDER = Order(day=datetime.date(2026, 1, 2), lines=[Line(unitPrice=5)])


def test_a_parameter_is_a_validated_copy_of_its_key_and_reads_no_other():
    seen = []

    @step
    def check(ctx, order: Order, /, tags, *, limit: Annotated[int, Field(gt=0)], other=7):
        seen.append((order.model_copy(deep=True), list(tags), limit, other))
        tags.append("changed")
        order.lines.clear()
        return {"checked": True}

    run = flow_of(check, initial={"order": ORDER, "tags": ["a"], "limit": 3, "other": 1})()
    assert seen == [(ORDER, ["a"], 3, 7)]
    assert (run.state["tags"], run.state["order"]["lines"]) == (["a"], [{"unit_price": 5}])
    assert list(run._record.commits[-1].reads) == ["order", "tags", "limit"]


@pytest.mark.parametrize(
    "runner", [None, pytest.param(ProcessPoolTaskRunner(max_workers=1), marks=pytest.mark.slow)]
)
def test_item_is_the_item_whether_a_model_or_an_api_wrote_it(runner):
    class Rate(BaseModel):
        factor: int

    @step(for_each="lines")
    async def price(ctx, item: Line, rate: Rate):
        await asyncio.sleep(0)
        return item.unit_price * rate.factor

    initial = {"lines": [Line(unitPrice=5), {"unitPrice": 6}], "rate": {"factor": 2}}
    assert flow_of(price, initial=initial, task_runner=runner)().state["price"] == [10, 12]


def test_partials_and_callable_objects_take_parameters_written_as_text():
    def scaled(factor, ctx, line: "Line"):
        return {"scaled": factor * line.unit_price}

    class Reader:
        def __call__(self, ctx, line: "Line"):
            return {"read": line.unit_price}

    steps = step(functools.partial(scaled, 2), name="scaled"), step(Reader())
    state = flow_of(*steps, initial={"line": Line(unitPrice=4)})().state
    assert (state["scaled"], state["read"]) == (8, 4)


@pytest.mark.parametrize(
    ("initial", "message"),
    [
        ({}, r"Step 'send' takes 'order', but state\['order'\] is not set"),
        (
            {"order": {"day": "2026-01-02", "lines": [{"unit_price": "dear"}]}},
            r"Step 'send' takes 'order'.*state\['order'\]\['lines'\]\[0\]\['unit_price'\]: .*integer",
        ),
    ],
)
def test_a_bad_value_names_its_place_and_does_not_count_as_an_effect(initial, message):
    sent = []

    @step(idempotent=False)
    def send(ctx, order: Order):
        sent.append(order)

    with pytest.raises(StateError, match=message):
        flow_of(send, initial=initial)()
    assert statuses(open_run("last")) == {"send": "failed"}
    with pytest.raises(StateError, match=message):
        resume(flow_of(send, initial=initial), "last")
    assert sent == []


def test_bad_parameters_are_listed_with_the_other_faults():
    def body(ctx, item: int, client: asyncio.Lock, later: "Later"): ...  # noqa: F821

    with pytest.raises(DeclarationError) as caught:
        flow_of(step(body, retries=-1))
    for part in ("retries must", "'item' needs for_each", "'client' is no type", "uses 'Later'"):
        assert part in str(caught.value)


def test_another_type_makes_the_step_stale():
    switch = Switch()

    def flow_with(kind):
        def read(ctx, amount: kind):
            return {"kind": type(amount).__name__}

        return flow_of(step(read), step(switch.check, after="read"), initial={"amount": 1})

    with pytest.raises(RuntimeError):
        flow_with(int)()
    switch.broken = False
    assert resume(flow_with(float), "last").state["kind"] == "float"


@pytest.mark.slow
def test_an_edit_to_a_model_in_another_file_makes_the_step_stale(tmp_path):
    models = "from pydantic import BaseModel\nclass Line(BaseModel):\n    count: int = {}\n"
    models += "class Order(BaseModel):\n    line: Line\n"
    write_script(
        tmp_path / "shop.py",
        """
        import os
        from models import Order
        from prefect_agentcore import pipeline, resume, step

        @step
        def read(ctx, order: "Order"):
            return {"count": order.line.count}

        @step(after=[read])
        def check(ctx, count: int):
            assert count > 1

        @pipeline(steps=[read, check])
        def shop():
            return {"order": {"line": {}}}

        print((resume(shop, "last") if os.environ.get("AGAIN") else shop()).state["count"])
        """,
    )
    (tmp_path / "models.py").write_text(models.format(1))
    assert "AssertionError" in python("shop.py").stderr
    (tmp_path / "models.py").write_text(models.format(20))
    assert python("shop.py", env={"AGAIN": "1"}).stdout.strip() == "20"
