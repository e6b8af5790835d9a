"""The little that one call must tell the next. It is stored in the graph's state as plain JSON."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langgraph_ctx.history.marks import FORMAT, check_format
from langgraph_ctx.tokens.calibration import Calibration

MEMO_KEY = "context_memo"


class Memo(NamedTuple):
    """A tuple, since each call makes several changed copies and a dataclass is slow at that."""

    model: str = ""
    node: str = ""
    """The node's name in the graph, where a retry goes after an overflow."""
    size: int = 0
    """How many messages the previous prompt had. The next four describe that prompt too."""
    last: str = ""
    digest: str = ""
    estimate: int = 0
    used: int = 0
    """The estimate after calibration."""
    calibration: Calibration = Calibration()
    limit: int | None = None
    """A ceiling on the estimate, learnt from an overflow."""
    overflows: int = 0
    """Overflows since the model last answered."""
    spent: int = 0
    recent: int = 0
    """A bit for each recent call, set if it compacted."""
    cached: int = 0
    """The tokens of the last bill that were read from the cache."""
    capped: int = 0
    """For how many requests in a row retrieval has filled its cap."""
    asked: str = ""
    """Digests: of the request that sources last answered, then of the keys of those that failed."""
    promoted: bool = False
    """Whether this thread has run with long-term memory, and so may have facts there."""
    stash: str | None = None
    """The record that holds originals which no checkpoint does."""
    view: dict[str, Any] | None = None

    @classmethod
    def load(cls, data: Mapping[str, Any] | None) -> "Memo":
        if not data:
            return cls()
        check_format(data, f"The state's {MEMO_KEY}")
        fields = {name: value for name, value in data.items() if name != "v"}
        return cls(**{**fields, "calibration": Calibration(*fields.get("calibration", ()))})

    def dump(self) -> dict[str, Any]:
        data = {"v": FORMAT, **{name: value for name, value in self._asdict().items() if value}}
        del data["calibration"]
        return {**data, "calibration": [*self.calibration]} if self.calibration.billed else data
