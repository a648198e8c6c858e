"""The stores that earlier releases wrote."""

import json
from pathlib import Path

from prefect import get_client
from prefect.blocks.core import Block
from prefect.client.schemas.actions import BlockDocumentCreate

import prefect_agentcore


def load(name):
    return json.loads(Path(__file__).parent.joinpath(name).read_text())


def unpack(stored, folder, part="store"):
    """Write the files of one part. A byte that is no UTF-8, as in a git pack, is kept as a lone surrogate."""
    for key, text in stored[part].items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(text.encode(errors="surrogateescape"))


def load_block(class_name, name, data):
    """Put a stored block document on the server, and give the fields of the block that loads from it."""
    kind = getattr(prefect_agentcore, class_name)
    kind.register_type_and_schema()
    with get_client(sync_client=True) as client:
        block_type = client.read_block_type_by_slug(kind.get_block_type_slug())
        schema = client.get_most_recent_block_schema_for_block_type(block_type.id)
        client.create_block_document(
            BlockDocumentCreate(name=name, data=data, block_schema_id=schema.id, block_type_id=block_type.id)
        )
    block = Block.load(f"{block_type.slug}/{name}")
    return block.model_dump(mode="json", context={"include_secrets": True})
