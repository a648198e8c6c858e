"""Save a local store block: `python blocks/save_local_store.py NAME FOLDER`."""

from pathlib import Path

import cyclopts

from prefect_agentcore import LocalArtifactStore


def main(name: str, folder: Path, *, ttl_seconds: float | None = None, overwrite: bool = False) -> None:
    """Save a block that keeps artifacts, run records and ledgers in a folder, and print its slug."""
    # Absolute, because the flows that load the block start in other folders.
    store = LocalArtifactStore(basepath=str(folder.expanduser().absolute()), ttl_seconds=ttl_seconds)
    store.save(name, overwrite=overwrite)
    print(f"{store.get_block_type_slug()}/{name}")


if __name__ == "__main__":
    cyclopts.run(main)
