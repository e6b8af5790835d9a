"""Hides the archive's records from a listing of checkpoints."""

from collections.abc import Iterator

from langgraph.checkpoint.base import CheckpointTuple

from langgraph_ctx.transcript.keeper import undressed
from langgraph_ctx.transcript.records import is_record, thread_of
from langgraph_ctx.transcript.rewrite import STAGING


class Listing:
    """Records count against the inner saver's limit, so a short listing is retried with more."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._read = self._passed = self._shown = 0

    def sizes(self) -> Iterator[int | None]:
        size = self._limit
        yield size
        while size and self._read == size and self._shown != self._limit:
            size, self._passed, self._read = size * 4, size, 0
            yield size

    def visible(self, found: CheckpointTuple) -> Iterator[CheckpointTuple]:
        self._read += 1
        hidden = is_record(found) or thread_of(found.config).endswith(STAGING)
        if not hidden and self._read > self._passed and self._shown != self._limit:
            self._shown += 1
            yield undressed(found)
