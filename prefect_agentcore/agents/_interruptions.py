"""What ends an attempt early, past the handlers in its body."""


class Interruption(BaseException):
    """It is no `Exception`, so that the handlers in a body or an agent let it pass."""


class Unanswered(Interruption):
    """The step must wait for a person."""


class OverBudget(Interruption):
    """The run has reached a cap."""


class Refused(Interruption):
    """A call may repeat an effect. The attempt ends in the error that its `Activity` holds."""


class Halted(Interruption):
    """The step may not go on, by no fault of its own: its work cannot be recorded, or the time is up."""
