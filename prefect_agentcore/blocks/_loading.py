"""Loading a saved block, and saying what is wrong with one that the UI saved unchecked."""

from typing import Any, Self

from httpx import HTTPError
from prefect.blocks.core import Block
from prefect.client.schemas.objects import BlockDocument
from pydantic import BaseModel, ValidationError

from prefect_agentcore._common import BadBlockError, InvalidInputError
from prefect_agentcore.permissions import describe_faults


class ExplainsBadDocuments(BaseModel):
    """Prefect's own error says only that validation failed, and advises loading without it."""

    @classmethod
    def _load_from_block_document(cls, block_document: BlockDocument, validate: bool = True) -> Self:
        try:
            block: Self = super()._load_from_block_document(block_document, validate)  # type: ignore[misc]
        except RuntimeError as error:
            slug = f"{cls.get_block_type_slug()}/{block_document.name}"  # type: ignore[attr-defined]
            _explain(slug, error)
            raise
        return block


def load_saved(slug: str) -> Any:
    """The block that goes by a slug, in sync and async code alike."""
    try:
        return Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except (ValueError, HTTPError) as error:
        problem = (
            "the Prefect server did not answer" if isinstance(error, HTTPError) else "there is no such block"
        )
        raise InvalidInputError(f"Cannot load {slug!r}: {problem}. `prefect block ls` lists them.") from error
    except RuntimeError as error:
        _explain(slug, error)
        raise


def _explain(slug: str, error: RuntimeError) -> None:
    """Raise a clearer error in place of Prefect's, if that is about validation."""
    if isinstance(error.__cause__, ValidationError):
        raise BadBlockError(
            f"The block {slug!r} is not valid. {describe_faults(error.__cause__)} "
            "Correct the block in the Prefect UI, or save a new one over it."
        ) from None
