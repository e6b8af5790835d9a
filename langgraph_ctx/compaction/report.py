"""What one call did to the prompt: counts and ids, never content."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Flag = Literal[
    "near_budget",
    "cache_hits_fell",
    "retrieval_at_cap",
    "summary_at_cap",
    "tool_output_crowding",
    "estimator_drift",
    "frequent_compaction",
    "summarizer_failed",
    "source_failed",
]
_MEANINGS: dict[Flag, str] = {
    "near_budget": "the request takes over 85% of the budget",
    "cache_hits_fell": "under half as many tokens came from the cache as before",
    "retrieval_at_cap": "documents were cut for three requests in a row",
    "summary_at_cap": "the summary is full, so detail is being lost",
    "tool_output_crowding": "tool rounds take over 70% of the history",
    "estimator_drift": "the estimate missed the bill by over 10%",
    "frequent_compaction": "four of the last five calls compacted",
    "summarizer_failed": "what it missed is summarized later",
    "source_failed": "the call went on without it",
}
_ACTIONS = ("kept", "clipped", "masked", "dropped", "repaired", "summarized")


@dataclass(frozen=True)
class Usage:
    """A finished model call: the estimate beside what the provider reported, if it did."""

    estimated: int
    billed: int | None
    cached: int | None
    output: int | None
    finish_reason: str | None


@dataclass(frozen=True, kw_only=True)
class Report:
    """Print it in a terminal, or leave it as a notebook cell's value."""

    thread_id: str | None
    model: str
    budget: int
    used: int
    """The whole request, corrected by earlier bills."""
    layers: Mapping[str, int]
    """Uncorrected tokens of system, tools, summary, dialogue, tool_rounds and each source:KEY."""
    kept: tuple[str, ...] = field(repr=False)
    """The ids in the prompt. The next five hold the ids that this call acted on."""
    clipped: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    repaired: tuple[str, ...] = ()
    summarized: tuple[str, ...] = ()
    """Those that the summarizer was shown."""
    summary_version: int
    compacted: bool
    prefix_changed: bool
    latency: float
    """Seconds, with the summarizer and the sources."""
    previous: Usage | None
    thread_tokens: int
    """All that the thread has spent before this call, the summarizer included."""
    flags: tuple[Flag, ...]
    errors: Mapping[str, str]
    """The kind of error, for "summarizer", "long_term_memory" or the key of a source."""

    @property
    def remaining(self) -> int:
        return self.budget - self.used

    @property
    def utilization(self) -> float:
        return self.used / self.budget

    def __str__(self) -> str:
        title, rows = self._rows()
        lines = [title, *(f"  {name:<10}{value}" for name, value in rows)]
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def _repr_html_(self) -> str:
        title, rows = self._rows()
        cell = '<td style="text-align:left">{}</td>'
        body = "".join(
            f'<tr><th style="text-align:left">{name}</th>{cell.format(html.escape(value))}</tr>'
            for name, value in rows
        )
        meter = f'<meter value="{self.utilization:.2f}" high="0.85"></meter>'
        return f"<p><b>{html.escape(title)}</b> {meter}</p><table>{body}</table>"

    def _rows(self) -> tuple[str, list[tuple[str, str]]]:
        where = f", thread {self.thread_id}" if self.thread_id else ""
        title = (
            f"{self.model}{where}: {self.used:,} of {self.budget:,} tokens "
            f"({self.utilization:.0%}), {self.remaining:,} left"
        )
        counts = ((action, len(getattr(self, action))) for action in _ACTIONS)
        prefix = "changed" if self.prefix_changed else "unchanged"
        rows = [
            ("layers", ", ".join(f"{name} {n:,}" for name, n in self.layers.items() if n)),
            ("messages", ", ".join(f"{n:,} {action}" for action, n in counts if n)),
            ("summary", f"version {self.summary_version}" if self.summary_version else ""),
            ("prefix", prefix + (" (compacted)" if self.compacted else "")),
            ("previous", _in_words(self.previous) if self.previous else ""),
            ("spent", f"{self.thread_tokens:,} tokens so far" if self.thread_tokens else ""),
            ("latency", f"{self.latency * 1000:,.1f} ms"),
            *(("flag", f"{flag}: {_MEANINGS[flag]}") for flag in self.flags),
            *(("error", f"{name} raised {kind}") for name, kind in self.errors.items()),
        ]
        return title, [(name, value) for name, value in rows if value]


def _in_words(usage: Usage) -> str:
    *counts, (_, reason) = vars(usage).items()
    parts = [f"{name} {tokens:,}" for name, tokens in counts if tokens is not None]
    return ", ".join(parts) + (f" ({reason})" if reason else "")
