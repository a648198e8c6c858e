"""The agents and the check behind `build_service.py`."""

from service._check import API, DOCS, FILES, MODELS, find_problems
from service._command import run_from_command_line
from service._writing import work_folder, write

__all__ = ["API", "DOCS", "FILES", "MODELS", "find_problems", "run_from_command_line", "work_folder", "write"]
