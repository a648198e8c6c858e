"""What a body does with its state, as far as that shows whether it is in a loop."""

from dataclasses import dataclass, field


@dataclass
class KeyUse:
    """Sets of state keys. The step's state fills them, and `Repeats` reads them."""

    read_restored: set[str] = field(default_factory=set)
    """Those that a checkpoint restored, and the body has read since."""
    changed_restored: set[str] = field(default_factory=set)
    """Those that a checkpoint restored, and the body has set to another value since."""
    written: set[str] = field(default_factory=set)
    """Those written since the last new request was answered."""
    written_since_answer: set[str] = field(default_factory=set)
    """The same for a person's answer."""
