"""A pipeline's graph, for Prefect's `visualize()` and `generate_mermaid_graph()`."""

import re
from collections.abc import Sequence

from prefect.utilities.visualization import get_task_viz_tracker, track_viz_task

from prefect_agentcore.pipelines._declare import Definition, NestedStep, definition_of


def is_being_drawn() -> bool:
    return get_task_viz_tracker() is not None


def draw(definition: Definition, path: str = "", sources: Sequence[object] = ()) -> list[object]:
    """Give Prefect a node for each step, those of nested pipelines too. Returns the last ones.

    Args:
        sources: The nodes that its first steps come after.
    """
    ends: dict[str, list[object]] = {}
    for step in definition.steps:
        parents = [node for name in step.after for node in ends[name]] or sources
        # Prefect puts a name into Mermaid's and Graphviz's syntax as it is.
        name = path + re.sub(r"\W", "_", step.name)
        if isinstance(step, NestedStep):
            ends[step.name] = draw(definition_of(step.flow), f"{name}.", parents)
        else:
            inputs = {str(position): parent for position, parent in enumerate(parents)}
            ends[step.name] = [track_viz_task(False, name, inputs)]
    followed = {name for step in definition.steps for name in step.after}
    return [node for name, nodes in ends.items() if name not in followed for node in nodes]
