"""With no extras installed: Prefect finds our blocks by itself, and each missing extra names its command."""

import subprocess
import sys

from prefect.blocks.core import Block

SLUGS = [
    "local-artifact-store",
    "s3-artifact-store",
    "gcs-artifact-store",
    "results-ledger",
    "permission-policy",
]
USES = {
    "s3": "from prefect_agentcore import S3ArtifactStore as S; S(bucket='b', endpoint_url=LOOPBACK).scope().list()",
    "gcs": "from prefect_agentcore import GCSArtifactStore as S; S(bucket='b', endpoint_url=LOOPBACK).scope().list()",
    "ai": "import prefect_agentcore.pydantic_ai",
    "typescript": "from prefect_agentcore.extractors import typescript_symbols; typescript_symbols()",
    "testing": "import prefect_agentcore.testing",
}

for slug in SLUGS:
    assert Block.get_block_class_from_key(slug).__module__.startswith("prefect_agentcore"), slug

for extra, use in USES.items():
    program = f"LOOPBACK = 'http://127.0.0.1:9'; {use}"
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.rstrip().endswith(f"pip install 'prefect-agentcore[{extra}]'"), errors
print("The blocks register, and each missing extra names its command.")
