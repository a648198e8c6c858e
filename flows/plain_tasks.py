"""An ordinary Prefect flow that adopts cumulative results, with one line for each task."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from prefect import flow, task

from prefect_agentcore import Fact, current_results, results_hooks
from prefect_agentcore.extractors import python_symbols


@task(**results_hooks(extract=[python_symbols("models.py")]))
def models() -> None:
    Path("models.py").write_text("class Bill:\n    id: int\n    total: float\n")


@task(**results_hooks())
def rename() -> None:
    # It tells nobody. The entry of `models` is read again all the same.
    Path("models.py").write_text(Path("models.py").read_text().replace("Bill", "Invoice"))


@task(task_run_name="route-{verb}", **results_hooks(after=["rename"]))
def route(verb: str) -> None:
    results = current_results()
    for model in results.facts(kind="type"):
        results.record(facts=[Fact(kind="endpoint", name=f"{verb} /{model.name.lower()}s", ref=model.name)])


@task(**results_hooks())
def docs() -> str:
    return current_results().prompt  # A real task would send this to its model.


@flow
def plain_tasks() -> str:
    models()
    rename()
    route.map(["GET", "POST"]).result()
    return docs()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        print(plain_tasks())
