"""Block documents as the UI saves them."""

import uuid

from prefect import get_client
from prefect.client.schemas.actions import BlockDocumentCreate


def saved_unchecked(block_type, data):
    """Save a document without running the block's validators. Gives its name."""
    block_type.register_type_and_schema()
    name = f"form-{uuid.uuid4().hex}"
    with get_client(sync_client=True) as client:
        client.create_block_document(
            BlockDocumentCreate(
                name=name,
                data=data,
                block_schema_id=block_type._block_schema_id,
                block_type_id=block_type._block_type_id,
            )
        )
    return name
