"""The options that every command takes."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

JsonFlag = Annotated[bool, Parameter(name="--json", negative=(), help="Print the result as JSON.")]
StoreOption = Annotated[
    str | None,
    Parameter(name="--store", help="A folder, `s3://…`, `gs://…` or the slug of a store block."),
]
RunArgument = Annotated[
    str, Parameter(help="A run's id, the start of it, its Prefect name, `last` or `last:PIPELINE`.")
]
Params = Annotated[
    Sequence[str],
    Parameter(
        negative=(), json_list=False, help="A flow parameter as `NAME=VALUE` or `NAME=@FILE`. Repeatable."
    ),
]
