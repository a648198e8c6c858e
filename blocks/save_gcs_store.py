"""Save a GCS store block: `python blocks/save_gcs_store.py NAME BUCKET`."""

import cyclopts

from prefect_agentcore import GCSArtifactStore


def main(
    name: str,
    bucket: str,
    *,
    prefix: str | None = None,
    endpoint_url: str | None = None,
    credentials: str | None = None,
    billing_project: str | None = None,
    ttl_seconds: float | None = None,
    overwrite: bool = False,
) -> None:
    """Save a block that keeps artifacts, run records and ledgers in GCS, and print its slug.

    Give --credentials as `gcp-credentials/NAME`.
    Without it, the store uses the application default credentials.
    """
    store = GCSArtifactStore(
        bucket=bucket,
        prefix=prefix,
        endpoint_url=endpoint_url,
        credentials=credentials,
        billing_project=billing_project,
        ttl_seconds=ttl_seconds,
    )
    store.save(name, overwrite=overwrite)
    print(f"{store.get_block_type_slug()}/{name}")


if __name__ == "__main__":
    cyclopts.run(main)
