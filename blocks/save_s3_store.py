"""Save an S3 store block: `python blocks/save_s3_store.py NAME BUCKET`."""

import cyclopts

from prefect_agentcore import S3ArtifactStore


def main(
    name: str,
    bucket: str,
    *,
    prefix: str | None = None,
    endpoint_url: str | None = None,
    credentials: str | None = None,
    kms_key_id: str | None = None,
    requester_pays: bool = False,
    checksums: bool = True,
    ttl_seconds: float | None = None,
    overwrite: bool = False,
) -> None:
    """Save a block that keeps artifacts, run records and ledgers in S3, and print its slug.

    Give --credentials as `aws-credentials/NAME` or `minio-credentials/NAME`.
    Without it, the store uses the AWS SDK's default chain.
    """
    store = S3ArtifactStore(
        bucket=bucket,
        prefix=prefix,
        endpoint_url=endpoint_url,
        credentials=credentials,
        kms_key_id=kms_key_id,
        requester_pays=requester_pays,
        checksums=checksums,
        ttl_seconds=ttl_seconds,
    )
    store.save(name, overwrite=overwrite)
    print(f"{store.get_block_type_slug()}/{name}")


if __name__ == "__main__":
    cyclopts.run(main)
