"""Every tuning knob, in one frozen object."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.draft import Strategy
from langgraph_ctx.errors import require_at_least


def _has_pin(message: BaseMessage) -> bool:
    return bool(message.additional_kwargs.get("pin"))


@dataclass(frozen=True, kw_only=True)
class Policy:
    """When to compact, how deeply, and what to spare. The defaults need no tuning."""

    strategies: Sequence[Strategy] = ()
    """Run in order at each compaction. If they free too little, the oldest groups go."""
    compact_at: float = 1.0
    """Compact when history fills this share of the room that is left for it."""
    compact_to: float = 0.4
    """The share of that room which history and summary may fill afterwards."""
    keep_turns: int = 1
    """The latest turns, the current one included, that stay whole as far as they fit."""
    pin: Callable[[BaseMessage], bool] = _has_pin
    """Messages that stay as far as they fit. By default, `additional_kwargs={"pin": True}`."""
    max_result_tokens: int | None = None
    """Clip larger tool results even when they would fit."""
    max_summary_tokens: int = 4000
    """The summary also never takes more than a third of the room."""
    summarizer_max_input_tokens: int | None = None
    """By default the summarizer's own window if it is known, else the prompt's budget."""
    summarizer_timeout: float = 60.0
    """Seconds for each call to the summarizer."""
    background: bool = False
    """Begin the summary in a thread before the compaction is due."""
    redact: Callable[[str], str] | None = None
    """Filters what enters summaries and long-term memory, after the built-in secret filter."""
    alternate: bool = False
    """Make user and assistant take strict turns, for chat templates that demand it."""
    count_text: Callable[[str], int] | None = None
    """Counts the tokens of a text, in place of tiktoken."""
    output_reserve: int | None = None
    """Tokens of the window left for the reply, when `max_input_tokens` is not given."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "strategies", tuple(self.strategies))
        if not 0 <= self.compact_to < self.compact_at <= 1:
            raise ValueError(
                f"compact_to ({self.compact_to}) and compact_at ({self.compact_at}) are shares of "
                "the room, with 0 <= compact_to < compact_at <= 1."
            )
        for strategy in self.strategies:
            if isinstance(strategy, type) or not hasattr(strategy, "compact"):
                raise TypeError(f"{strategy!r} is no strategy: pass an object such as Mask().")
        require_at_least(0, keep_turns=self.keep_turns, output_reserve=self.output_reserve)
        require_at_least(
            100,
            max_result_tokens=self.max_result_tokens,
            max_summary_tokens=self.max_summary_tokens,
            summarizer_max_input_tokens=self.summarizer_max_input_tokens,
        )
        if self.summarizer_timeout <= 0:
            raise ValueError(f"summarizer_timeout must be positive, not {self.summarizer_timeout}.")
