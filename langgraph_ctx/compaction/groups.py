"""Reads messages as measured groups, and avoids reading the same prompt twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctx.history.content import full_text, role_of
from langgraph_ctx.history.identity import content_digest, id_of, snapshot
from langgraph_ctx.history.marks import PLACED, kind_of
from langgraph_ctx.history.providers import Rules, filled
from langgraph_ctx.history.repair import repair
from langgraph_ctx.lru import Lru
from langgraph_ctx.tokens.counter import Counter

Kind = Literal["system", "summary", "source", "user", "assistant", "tools"]
HISTORY = frozenset({"user", "assistant", "tools"})

_LOOK_BACK = 64
_REMEMBERED_TOKENS = 4_000_000
_fields = attrgetter("__dict__")  # Faster than `vars`.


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
    return list(chain.from_iterable(map(attrgetter("messages"), groups)))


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


class _Seen(NamedTuple):
    """What it takes to read on from a prompt. The one call that does so extends it in place."""

    fields: list[dict[str, Any]]
    """Of each message, as they were then."""
    call_ids: set[str]


class Reading(NamedTuple):
    groups: list[Group]
    digests: list[str]
    """One for each message of the groups."""
    seen: _Seen | None = None
    """Only if the messages are known to have needed no repair."""


class Reader:
    """Turns a history into valid groups for one model."""

    def __init__(self, counter: Counter, rules: Rules) -> None:
        self._counter = counter
        self._rules = rules
        self._prompts: Lru[Reading] = Lru(_REMEMBERED_TOKENS)

    def group(self, messages: Sequence[BaseMessage]) -> Group:
        head = messages[0]
        replies = [message for message in messages if isinstance(message, AIMessage)]
        call_ids = tuple(call["id"] or "" for reply in replies for call in reply.tool_calls)
        kind: Any = kind_of(head)
        if kind not in PLACED:
            kind = "tools" if call_ids else role_of(head).replace("tool", "assistant")
        tokens = sum(map(self._counter.message, messages))
        digests = tuple(map(content_digest, messages))
        return Group(id_of(head), kind, tuple(messages), tokens, digests, call_ids)

    def read(self, messages: list[BaseMessage]) -> Reading:
        if reading := self._extended(messages):
            return reading
        groups = list(map(self.group, self._runs(messages, set())))
        if self._rules.strict:
            groups.sort(key=lambda group: group.kind != "system")
        return Reading(groups, digests_of(groups))

    def remember(self, prompt: list[BaseMessage], reading: Reading, tokens: int) -> None:
        """Notes a finished prompt, so that the next call reads only what was added to it.

        The noted groups hold copies, since whoever has a message may edit it in place. So a
        reading with `seen` must not be remembered once its messages have been handed out.
        """
        if reading.seen is None:
            copies = {message.id: snapshot(message) for message in prompt}
            groups = [
                replace(group, messages=tuple(copies[m.id] for m in group.messages))
                for group in reading.groups
            ]
            call_ids = {name for group in groups for name in group.call_ids}
            fields = list(map(_fields, copies.values()))
            reading = Reading(groups, reading.digests, _Seen(fields, call_ids))
        if prompt:
            self._prompts.put(prompt[-1].id, reading, tokens)

    def _runs(self, messages: Iterable[BaseMessage], call_ids: set[str]) -> list[list[BaseMessage]]:
        messages = (message for message in messages if kind_of(message) != "filler")
        if self._rules.strict:
            messages = map(filled, messages)
        return repair(messages, call_ids)

    def _extended(self, messages: list[BaseMessage]) -> Reading | None:
        found = (self._prompts.pop(message.id) for message in messages[:-_LOOK_BACK:-1])
        groups, digests, seen = next(filter(None, found), Reading([], []))
        if seen is None or list(map(_fields, messages[: len(seen.fields)])) != seen.fields:
            return None
        new = list(map(snapshot, messages[len(seen.fields) :]))
        last = groups[-1]
        old = list(last.messages)
        seen.call_ids.difference_update(last.call_ids)
        runs = self._runs(old + new, seen.call_ids)
        added = [last if run == old else self.group(run) for run in runs]
        if flatten(added) != old + new or any(group.kind not in HISTORY for group in added):
            return None  # The repair may reach further back.
        seen.fields.extend(map(_fields, new))
        digests = digests[: -len(old)] + digests_of(added)
        return Reading(groups[:-1] + added, digests, seen)
