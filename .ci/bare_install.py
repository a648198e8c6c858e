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
STORE = "import prefect_agentcore as p; p.{}(bucket='b', endpoint_url='http://127.0.0.1:9').scope().list()"
USES = {
    "s3": STORE.format("S3ArtifactStore"),
    "gcs": STORE.format("GCSArtifactStore"),
    "ai": "import prefect_agentcore.pydantic_ai",
    "openai-agents": "import prefect_agentcore.openai_agents",
    "langchain": "import prefect_agentcore.langchain",
    "claude": "import prefect_agentcore.claude",
    "typescript": "from prefect_agentcore.extractors import typescript_symbols; typescript_symbols()",
    "testing": "from prefect_agentcore.testing import BucketConformance",
}

for slug in SLUGS:
    assert Block.get_block_class_from_key(slug).__module__.startswith("prefect_agentcore"), slug

for extra, use in USES.items():
    errors = subprocess.run([sys.executable, "-c", use], capture_output=True, text=True).stderr
    assert errors.rstrip().endswith(f"pip install 'prefect-agentcore[{extra}]'"), errors
print("The blocks register, and each missing extra names its command.")
