"""What the library raises and warns of."""

from collections.abc import Mapping


class BudgetExceeded(Exception):
    """What a prompt must hold does not fit. `parts` gives the tokens that each part takes."""

    def __init__(self, message: str, parts: Mapping[str, int] | None = None) -> None:
        super().__init__(message)
        self.parts = dict(parts or {})


class ThreadBudgetExceeded(BudgetExceeded):
    """The next model call would take the thread past `max_thread_tokens`."""


class TranscriptError(Exception):
    """A stored record is missing, damaged or too new, or the thread is being rewritten."""


class ContextWarning(UserWarning):
    """The library goes on, but with less than it promises. The text names the remedy."""


def require_at_least(least: int, /, **arguments: int | None) -> None:
    """Checks that each argument that is given is a whole number, and large enough."""
    for name, value in arguments.items():
        if value is not None and (type(value) is not int or value < least):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
