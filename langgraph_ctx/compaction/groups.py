"""Reads messages as measured groups, and avoids reading the same prompt twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter, is_
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_ctx.history.content import full_text, role_of
from langgraph_ctx.history.identity import content_digest, id_of
from langgraph_ctx.history.marks import PLACED, kind_of
from langgraph_ctx.history.providers import Rules, filled
from langgraph_ctx.history.repair import repair
from langgraph_ctx.lru import Lru
from langgraph_ctx.tokens.counter import Counter

Kind = Literal["system", "summary", "source", "user", "assistant", "tools"]
HISTORY = frozenset({"user", "assistant", "tools"})

_LOOK_BACK = 64
_REMEMBERED_TOKENS = 4_000_000


@dataclass(frozen=True, eq=False, slots=True)
class Group:
    """Messages that stay or go together: one message, or a tool call with all its results."""

    id: str
    """The id of the first message."""
    kind: Kind
    messages: tuple[BaseMessage, ...]
    tokens: int
    digests: tuple[str, ...]
    call_ids: tuple[str, ...]

    @property
    def text(self) -> str:
        return "\n".join(map(full_text, self.messages))


def flatten(groups: Iterable[Group]) -> list[BaseMessage]:
    return [message for group in groups for message in group.messages]


def tokens_of(groups: Iterable[Group]) -> int:
    return sum(map(attrgetter("tokens"), groups))


def digests_of(groups: Iterable[Group]) -> list[str]:
    return [name for group in groups for name in group.digests]


def latest_request(groups: Sequence[Group]) -> Group | None:
    return next((group for group in reversed(groups) if group.kind == "user"), None)


def answered(groups: Sequence[Group]) -> Group | None:
    """The reply that the latest request follows, without which "the second one" means nothing."""
    request = latest_request(groups)
    earlier = reversed(groups[: groups.index(request)]) if request else ()
    last = next((group for group in earlier if group.kind != "user"), None)
    return last if last and last.kind == "assistant" else None


class Reading(NamedTuple):
    groups: list[Group]
    digests: list[str]
    """One for each message of the groups."""
    fields: list[object] = []  # noqa: RUF012
    """The values of all the messages' fields, if they are known to have needed no repair."""


class Reader:
    """Turns a history into valid groups for one model."""

    def __init__(self, counter: Counter, rules: Rules) -> None:
        self._counter = counter
        self._rules = rules
        self._prompts: Lru[tuple[list[BaseMessage], Reading]] = Lru(_REMEMBERED_TOKENS)

    def group(self, messages: Sequence[BaseMessage]) -> Group:
        head = messages[0]
        call_ids = tuple(c["id"] for m in messages for c in getattr(m, "tool_calls", ()))
        kind: Any = kind_of(head)
        if kind not in PLACED:
            kind = "tools" if call_ids else role_of(head).replace("tool", "assistant")
        tokens = sum(map(self._counter.message, messages))
        digests = tuple(map(content_digest, messages))
        return Group(id_of(head), kind, tuple(messages), tokens, digests, call_ids)

    def read(self, messages: list[BaseMessage]) -> Reading:
        if reading := self._extended(messages):
            return reading
        groups = self._parse(messages, set())
        if self._rules.strict:
            groups.sort(key=lambda group: group.kind != "system")
        return Reading(groups, digests_of(groups))

    def remember(self, prompt: list[BaseMessage], reading: Reading, tokens: int) -> None:
        """Notes a finished prompt, so that the next call reads only what was added to it."""
        if prompt:
            fields = reading.fields or _fields(prompt)
            self._prompts.put(prompt[-1].id, (prompt, reading._replace(fields=fields)), tokens)

    def _parse(self, messages: Iterable[BaseMessage], call_ids: set[str]) -> list[Group]:
        messages = (message for message in messages if kind_of(message) != "filler")
        if self._rules.strict:
            messages = map(filled, messages)
        return [self.group(run) for run in repair(messages, call_ids)]

    def _extended(self, messages: list[BaseMessage]) -> Reading | None:
        found = (self._prompts.pop(message.id) for message in messages[:-_LOOK_BACK:-1])
        prompt, known = next(filter(None, found), ([], None))
        if known is None:
            return None
        start, new = messages[: len(prompt)], messages[len(prompt) :]
        # Either list may have been edited in place.
        for objects in [start] if all(map(is_, start, prompt)) else [start, prompt]:
            if _fields(objects) != known.fields:
                return None
        *settled, last = known.groups
        tail = [*last.messages, *new]
        added = self._parse(tail, set(chain.from_iterable(map(attrgetter("call_ids"), settled))))
        if flatten(added) != tail or any(group.kind not in HISTORY for group in added):
            return None  # The repair may reach further back.
        digests = known.digests[: -len(last.messages)] + digests_of(added)
        return Reading(settled + added, digests, known.fields + _fields(new))


def _fields(messages: list[BaseMessage]) -> list[object]:
    return list(chain.from_iterable(map(dict.values, map(vars, messages))))
