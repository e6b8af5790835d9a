"""Reads the sources of one call, and places their blocks so that the prefix stays cached."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda

from langgraph_ctx.compaction.groups import Group, latest_request
from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.compaction.shortening import question_in
from langgraph_ctx.errors import BudgetExceeded
from langgraph_ctx.history.identity import digest
from langgraph_ctx.history.marks import made, mark_of
from langgraph_ctx.sources import memory
from langgraph_ctx.sources.chunks import block, chunks_of
from langgraph_ctx.sources.source import Source
from langgraph_ctx.steps import Steps, call

_SHARE = 0.75  # History always keeps a quarter of the room.
_MESSAGE_TOKENS = 6


@dataclass
class Layers:
    setup: Setup
    sources: Sequence[Source]
    state: Callable[[], Mapping[str, Any]]
    recall: Callable[[], Steps[list[str]]]
    memo: Memo
    errors: dict[str, str] = field(default_factory=dict)
    _asked: str = ""
    _retrieval_cut: bool = False

    def place(self, groups: list[Group], room: int) -> Steps[list[Group]]:
        if not self.sources and not self.memo.asked:
            return groups
        request = latest_request(groups)
        self._asked = digest(request.id, *request.digests) if request else "-"
        old = {mark_of(g.messages[0])["key"]: g for g in groups if g.kind == "source"}
        left = int((room - sum(g.tokens for g in groups if g.kind == "system")) * _SHARE)
        left -= request.tokens if request else 0
        blocks: dict[str, Group] = {}
        for source in sorted(self.sources, key=lambda source: -source.priority):
            tokens = min(source.max_tokens, left)
            if group := (yield from self._block(source, old.get(source.key), tokens, request)):
                blocks[source.key] = group
                left -= group.tokens
        staying = set(blocks.values())
        groups = [group for group in groups if group.kind != "source" or group in staying]
        for source in sorted(self.sources, key=lambda source: source.retriever is not None):
            if (group := blocks.get(source.key)) and group is not old.get(source.key):
                stable = source.retriever is None and not self.memo.digest
                groups.insert(_position(groups, None if stable else request), group)
        return groups

    def noted(self, memo: Memo) -> Memo:
        if self._asked == memo.asked:
            return memo
        capped = min(memo.capped + 1, 9) if self._retrieval_cut else 0
        return replace(memo, asked="" if self.errors else self._asked, capped=capped)

    def _block(
        self, source: Source, old: Group | None, tokens: int, request: Group | None
    ) -> Steps[Group | None]:
        once_a_request = source.retriever is not None or source.key == memory.KEY
        if once_a_request and self._asked == self.memo.asked and (not old or old.tokens <= tokens):
            return old
        try:
            chunks = chunks_of((yield from self._read(source, request)), source)
        except Exception as error:
            if source.required:
                error.add_note(f"Raised while reading the required source {source.key!r}.")
                raise
            self.errors[source.key] = type(error).__name__
            return None
        text, cut = block(source.key, chunks, tokens - _MESSAGE_TOKENS, self.setup.counter.text)
        self._retrieval_cut |= cut and any(chunk.label for chunk in chunks)
        if chunks and not text and source.required:
            raise BudgetExceeded(
                f"The required source {source.key!r} does not fit in the {max(tokens, 0)} tokens "
                "that are left for it. Raise its max_tokens or priority, or max_input_tokens."
            )
        if not text or (old and old.messages[0].content == text):
            return old if text else None
        name, mark = f"langgraph_ctx-source-{source.key}", made("source", key=source.key)
        return self.setup.reader.group([HumanMessage(text, id=name, response_metadata=mark)])

    def _read(self, source: Source, request: Group | None) -> Steps[Any]:
        if source.key == memory.KEY:
            return (yield from self.recall())
        if source.retriever is not None:
            query = question_in(request.text) if request else None
            return (yield call(source.retriever, "invoke", query)) if query else None
        if source.read is not None:
            return (yield call(RunnableLambda(source.read), "invoke", self.state()))
        return self.state()[source.key]


def _position(groups: list[Group], before: Group | None) -> int:
    """Just before that group, or else after the system messages and blocks at the front."""
    if before:
        return groups.index(before)
    return next(
        (at for at, g in enumerate(groups) if g.kind not in ("system", "source")), len(groups)
    )
