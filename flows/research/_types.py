"""What the steps hand to each other."""

from pydantic import BaseModel, Field


class Plan(BaseModel):
    """What to find out."""

    questions: list[str] = Field(min_length=1, max_length=10)


class Finding(BaseModel):
    """One claim, and the file and line that it rests on."""

    claim: str
    source: str
