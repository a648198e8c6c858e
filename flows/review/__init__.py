"""The analysis behind `review_repo.py`. It reads the repository, and never imports or changes it."""

from review._api import api_changes
from review._git import Comparison, find_base, find_root
from review._report import build_report, list_findings, to_markdown
from review._risks import new_risks
from review._sources import CODE, CODE_AND_DOCS, changed_files
from review._triage import triage
from review._uses import stale_uses

__all__ = [
    "CODE",
    "CODE_AND_DOCS",
    "Comparison",
    "api_changes",
    "build_report",
    "changed_files",
    "find_base",
    "find_root",
    "list_findings",
    "new_risks",
    "stale_uses",
    "to_markdown",
    "triage",
]
