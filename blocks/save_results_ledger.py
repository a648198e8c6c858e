"""Save a results ledger, which pipelines and hooked tasks then name as `results-ledger/NAME`."""

import cyclopts

from prefect_agentcore import ResultsLedger


def main(
    name: str = "default",
    *,
    store: str | None = None,
    window: int = 2,
    max_chars: int = 12_000,
    overwrite: bool = False,
) -> None:
    """Save the block.

    Args:
        name: The block's name.
        store: The slug of a saved store block, such as `s3-artifact-store/team`.
        window: How many edges back a step sees in full.
        max_chars: The most characters in a step's prompt.
        overwrite: Replace a block of the same name.
    """
    fields = {"store": store, "window": window, "max_chars": max_chars}
    ResultsLedger.model_validate(fields).save(name, overwrite=overwrite)
    print(f"results-ledger/{name}")


if __name__ == "__main__":
    cyclopts.run(main)
