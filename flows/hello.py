"""The smallest pipeline: the second step is told what the first one wrote.

prefect-agentcore run flows/hello.py:hello --param folder=FOLDER
"""

from tempfile import TemporaryDirectory

from prefect_agentcore import StepContext, pipeline, step
from prefect_agentcore.extractors import python_symbols


@step(extract=[python_symbols("models.py")])
def models(ctx: StepContext) -> None:
    ctx.workdir.mkdir(parents=True, exist_ok=True)
    (ctx.workdir / "models.py").write_text("class Order:\n    id: int\n    total: float\n")


@step(after=[models])
def api(ctx: StepContext) -> dict[str, str]:
    return {"told": ctx.results.prompt}  # A real step would send this to its model.


@pipeline(steps=[models, api], workdir=lambda state: state["folder"])
def hello(folder: str) -> dict[str, str]:
    return {"folder": folder}


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print(hello(scratch).state["told"])
