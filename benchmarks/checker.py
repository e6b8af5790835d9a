"""Judges a prompt against the library's guarantee, with none of the library's code."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import tiktoken
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

Messages = Sequence[BaseMessage]
Tools = Sequence[dict[str, Any]]
Kind = Literal["budget", "pairs", "system", "request", "newest", "prefix"]

MESSAGE_TOKENS = 4
EDGE_CHARACTERS = 20
# tiktoken's pattern overflows its stack on very long runs of one character.
PIECE_CHARACTERS = 65_536


@dataclass(frozen=True)
class Fault:
    kind: Kind
    detail: str


def check(
    prompt: Messages,
    history: Messages,
    *,
    budget: int,
    tools: Tools = (),
    previous: Messages = (),
    reported: bool = False,
    margin: float = 0.0,
) -> list[Fault]:
    """The faults of `prompt`, made from the original messages in `history`.

    `prompt`, `history` and the `previous` prompt all include their system messages. `reported`
    says that a change of prefix was announced. The request may be shortened only if, beside the
    system messages and tools alone, it exceeds the budget less the share `margin`.
    """
    found: dict[Kind, Iterable[str]] = {
        "budget": _budget(prompt, tools, budget),
        "pairs": _pairs(prompt),
        "system": _system(prompt, history),
        "request": _request(prompt, history, tools, budget * (1 - margin)),
        "newest": _newest(prompt, history),
        "prefix": () if reported else _prefix(prompt, previous),
    }
    return [Fault(kind, detail) for kind, details in found.items() for detail in details]


def tokenize(text: str) -> int:
    """The o200k tokens of `text`, counted afresh."""
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    starts = range(0, len(text), PIECE_CHARACTERS)
    return sum(len(encode(text[start : start + PIECE_CHARACTERS])) for start in starts)


text_tokens = functools.lru_cache(maxsize=50_000)(tokenize)


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def texts(message: BaseMessage) -> list[str]:
    """What a model reads in a message: its text, and the name and arguments of each call."""
    found = [str(message.text)]
    for call in _calls(message):
        arguments = call["args"] or ""
        found += [
            call["name"] or "",
            arguments if type(arguments) is str else compact_json(arguments),
        ]
    return found


def tokens(
    messages: Iterable[BaseMessage], tools: Tools = (), count: Callable[[str], int] = text_tokens
) -> int:
    """The size of a request. Media are not counted."""
    schemas = count(compact_json(tools)) if tools else 0
    return schemas + sum(MESSAGE_TOKENS + sum(map(count, texts(m))) for m in messages)


def overhead(system: str, tools: Tools) -> int:
    return tokens([SystemMessage(system)], tools)


def shared_prefix(first: Messages, second: Messages) -> int:
    """How many leading messages a provider would find the same in both."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one is not other and _sent(one) != _sent(other):
            return index
    return min(len(first), len(second))


def _sent(message: BaseMessage) -> tuple[Any, ...]:
    return message.type, message.content, _calls(message), getattr(message, "tool_call_id", None)


def _calls(message: BaseMessage) -> list[Any]:
    if isinstance(message, AIMessage):
        return [*message.tool_calls, *message.invalid_tool_calls]
    return []


def _same(one: BaseMessage, original: BaseMessage) -> bool:
    return one.type == original.type and original.id in (None, one.id)


def _budget(prompt: Messages, tools: Tools, budget: int) -> Iterator[str]:
    if (size := tokens(prompt, tools)) > budget:
        yield f"{size} tokens against a budget of {budget}"


def _pairs(prompt: Messages) -> Iterator[str]:
    waiting: Counter[str] = Counter()
    for message in prompt:
        if not isinstance(message, ToolMessage):
            yield from (f"call {call} has no result" for call in waiting.elements())
            waiting = Counter(call["id"] for call in _calls(message))
        elif waiting[message.tool_call_id]:
            waiting[message.tool_call_id] -= 1
        else:
            yield f"result {message.tool_call_id} answers no open call"
    yield from (f"call {call} has no result" for call in waiting.elements())


def _system(prompt: Messages, history: Messages) -> Iterator[str]:
    sent = [m.content for m in prompt if isinstance(m, SystemMessage)]
    for message in history:
        if isinstance(message, SystemMessage) and message.content not in sent:
            yield f"system message {message.text[:40]!r} is missing or changed"


def _request(prompt: Messages, history: Messages, tools: Tools, room: float) -> Iterator[str]:
    request = next((m for m in reversed(history) if isinstance(m, HumanMessage)), None)
    if request is None:
        return
    text = request.text
    sent = [m.text for m in prompt if _same(m, request)]
    if text in sent:
        return
    alone = tokens([*(m for m in history if isinstance(m, SystemMessage)), request], tools)
    start, end = text[:EDGE_CHARACTERS], text[-EDGE_CHARACTERS:]
    if not sent:
        yield f"request {request.id} is missing"
    elif alone <= room:
        yield f"request {request.id} was changed, though it fits alone in {alone} tokens"
    elif not any(kept.startswith(start) and kept.endswith(end) for kept in sent):
        yield f"request {request.id} lost its start or its end"


def _newest(prompt: Messages, history: Messages) -> Iterator[str]:
    start = len(history) - 1
    while start >= 0 and isinstance(history[start], ToolMessage):
        start -= 1
    if start < 0:
        return
    head, results = history[start], history[start + 1 :]
    if not any(_same(m, head) and len(_calls(m)) == len(_calls(head)) for m in prompt):
        yield f"newest message {head.id} is missing, or lost a call"
    # Stray and doubled results may be repaired away, so any one result of a call will do.
    for call in _calls(head):
        answers = [m for m in results if getattr(m, "tool_call_id", None) == call["id"]]
        if answers and not any(_same(m, answer) for answer in answers for m in prompt):
            yield f"the newest result of call {call['id']} is missing"


def _prefix(prompt: Messages, previous: Messages) -> Iterator[str]:
    if (kept := shared_prefix(prompt, previous)) < len(previous):
        yield f"only {kept} of the previous prompt's {len(previous)} messages still lead"
