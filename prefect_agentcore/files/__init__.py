"""The work folder's history, on git's plumbing. It knows trees and folders, and nothing of stores."""

from prefect_agentcore.files._blame import Writer as Writer, blame as blame
from prefect_agentcore.files._changes import (
    ChangedFile as ChangedFile,
    FileChange as FileChange,
    Mark as Mark,
    OutsideEdit as OutsideEdit,
    changed_files as changed_files,
)
from prefect_agentcore.files._folder_lock import holding as holding
from prefect_agentcore.files._git import require_git as require_git
from prefect_agentcore.files._holders import last_holder as last_holder, showing_life as showing_life
from prefect_agentcore.files._installed import redirect_python_imports as redirect_python_imports
from prefect_agentcore.files._left_out import (
    NOT_PROJECT_FILES as NOT_PROJECT_FILES,
    ignore_rules as ignore_rules,
)
from prefect_agentcore.files._leftovers import (
    Lifetime as Lifetime,
    is_all_newer as is_all_newer,
    likeliest_origin as likeliest_origin,
    with_own_changes as with_own_changes,
)
from prefect_agentcore.files._merging import Merge as Merge, merge_favouring as merge_favouring
from prefect_agentcore.files._private_folders import PrivateFolders as PrivateFolders
from prefect_agentcore.files._repository import EMPTY_TREE as EMPTY_TREE, Repository as Repository
from prefect_agentcore.files._timeline import Layer as Layer, StepEdit as StepEdit, Timeline as Timeline
from prefect_agentcore.files._work_tree import Version as Version, WorkTree as WorkTree

__all__: list[str] = []
