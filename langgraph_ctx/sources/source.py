"""A capped layer of the prompt."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from langchain_core.runnables import Runnable

from langgraph_ctx.errors import require_at_least


@dataclass(frozen=True)
class Source:
    """Puts the state's `key` into the prompt: text, a dict, or a list of documents.

    With `read` or `retriever`, `key` only names the layer.
    """

    key: str
    _: KW_ONLY
    max_tokens: int
    priority: int = 0
    """When room is short, the lowest gives way first."""
    read: Callable[[Mapping[str, Any]], Any] | None = None
    """Called with the state on every call. It may be async."""
    retriever: Runnable[str, Any] | None = None
    """Asked once for each new request, with its text, or the two ends of a long one."""
    min_score: float | None = None
    """Drops documents that score lower. One without a score stays."""
    max_chunks: int | None = None
    required: bool = False
    """Whether the turn fails when the source cannot be read, or none of it fits."""

    def __post_init__(self) -> None:
        require_at_least(1, max_tokens=self.max_tokens, max_chunks=self.max_chunks)
        if not isinstance(self.key, str) or not self.key:
            raise TypeError(
                f"A source's key is a name, not {self.key!r}. Pass a function as read=, and a "
                "retriever as retriever=."
            )
        if self.read is not None and not callable(self.read):
            raise TypeError(f"Source {self.key!r}: read= takes a function of the state.")
        if self.retriever is not None and not hasattr(self.retriever, "ainvoke"):
            raise TypeError(
                f"Source {self.key!r}: retriever= takes a retriever or a runnable, such as "
                "vector_store.as_retriever() or RunnableLambda(search)."
            )
        if self.read is not None and self.retriever is not None:
            raise ValueError(f"Source {self.key!r} has both read= and retriever=. Pass one.")
