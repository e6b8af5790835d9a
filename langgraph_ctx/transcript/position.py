"""A checkpoint as the archive sees it: its pointer into the chains, and its windows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import is_
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple

from langgraph_ctx.compaction.memo import MEMO_KEY
from langgraph_ctx.history.marks import FORMAT, KEY, check_format
from langgraph_ctx.transcript.window import Window

BEFORE_FIRST_STEP = -2
_BULKY = ("content", "tool_calls", "artifact", "response_metadata", "page_content")


@dataclass(frozen=True)
class Pointer:
    """Stored in each checkpoint's metadata."""

    heads: Mapping[str, str] = field(default_factory=dict)
    """The newest segment, for each state key that holds messages."""
    gap: bool = False
    """Whether messages were evicted where no checkpoint saw them."""
    epoch: str = ""

    @classmethod
    def of(cls, found: CheckpointTuple) -> "Pointer | None":
        data: Any = found.metadata.get(KEY)
        if data is None:
            return None
        check_format(data, f"The transcript pointer of checkpoint {found.checkpoint['id']}")
        return cls(data.get("heads", {}), data.get("gap", False), data.get("epoch", ""))

    def dump(self) -> dict[str, Any]:
        return {"v": FORMAT, **{name: value for name, value in vars(self).items() if value}}


@dataclass
class Position:
    config: RunnableConfig
    pointer: Pointer = field(default_factory=Pointer)
    values: dict[str, Any] = field(default_factory=dict)
    written: frozenset[str] = frozenset()
    step: int = BEFORE_FIRST_STEP
    ts: str = ""
    windows: dict[str, Window] = field(default_factory=dict)
    carried: dict[str, Window] = field(default_factory=dict)
    """While a thread is read but not yet adopted: a DeltaChannel's window at its last snapshot."""
    sizes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def at(
        cls, config: RunnableConfig, checkpoint: Checkpoint, metadata: Mapping[str, Any]
    ) -> "Position":
        values = {key: _held(key, value) for key, value in checkpoint["channel_values"].items()}
        step = metadata.get("step")
        return cls(
            config,
            values=values,
            written=frozenset(checkpoint["channel_versions"]),
            step=step if isinstance(step, int) else BEFORE_FIRST_STEP,
            ts=checkpoint["ts"],
        )

    @property
    def memos(self) -> Mapping[str, Any]:
        """By the state key that each node manages."""
        memos = self.values.get(MEMO_KEY)
        return memos if isinstance(memos, dict) else {}

    def stash(self, key: str) -> str | None:
        name: str | None = self.memos.get(key, {}).get("stash")
        return name

    def view(self, key: str) -> dict[str, Any] | None:
        view: dict[str, Any] | None = self.memos.get(key, {}).get("view")
        return view

    def weigh(self, parent: "Position | None" = None) -> int:
        """Roughly, in bytes. Of a list that `parent` began, only the rest is looked at."""
        for key in self.values.keys() - self.sizes.keys():
            size, value = 0, self.values[key]
            if (
                parent
                and key in parent.sizes
                and _extends(value, old := parent.values.get(key, ()))
            ):
                size, value = parent.sizes[key], value[len(old) :]
            self.sizes[key] = size + _size(value)
        return 2000 + sum(self.sizes.values())


def _held(key: str, value: Any) -> Any:
    """Only what may be messages. A list is copied, since the graph goes on to change its own."""
    if isinstance(value, list):
        return list(value)
    return value if key == MEMO_KEY or isinstance(value, tuple) else None  # A channel's own form.


def _extends(value: Any, old: Any) -> bool:
    lists = isinstance(value, list) and isinstance(old, list)
    return lists and len(old) <= len(value) and all(map(is_, old, value))


def _size(value: Any) -> int:
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, (list, tuple)):
        return sum(map(_size, value))
    fields = getattr(value, "__dict__", None)  # Of a message or a document.
    return 1000 + sum(map(_size, filter(None, map(fields.get, _BULKY)))) if fields else 8
