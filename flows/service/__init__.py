"""The agents and the check behind `build_service.py`."""

from service._check import API, DOCS, FILES, MODELS, find_problems
from service._writing import refuse_to_overwrite, work_folder, write

__all__ = ["API", "DOCS", "FILES", "MODELS", "find_problems", "refuse_to_overwrite", "work_folder", "write"]
