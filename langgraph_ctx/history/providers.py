"""What particular providers demand of a prompt, beyond whole tool groups."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langgraph_ctx.history.content import THINKING, block_type, blocks_of, role_of
from langgraph_ctx.history.identity import digest, id_of
from langgraph_ctx.history.marks import altered, made

EMPTY = "(empty)"
_CLAUDE = re.compile(r"(fable|mythos|opus|sonnet|haiku)-(\d)(?:[-.](\d)(?!\d))?")


@dataclass(frozen=True)
class Rules:
    strict: bool = False
    """System messages come first, then a user's turn, and no message is empty."""
    call_follows_user: bool = False
    """A tool call follows a user's turn or a result, never the assistant's own words."""
    alternate: bool = False
    """User and assistant take strict turns, tool rounds aside."""
    binds_thinking: bool = False
    """A thinking block is signed together with all that came before it."""


def rules_for(family: str, name: str, *, alternate: bool) -> Rules:
    return Rules(
        strict=alternate or family in ("anthropic", "gemini"),
        call_follows_user=family == "gemini",
        alternate=alternate,
        binds_thinking=family == "anthropic" and _binds_thinking(name),
    )


def _binds_thinking(name: str) -> bool:
    """Fable 5.1 and Opus 5.5 refuse thinking whose past has changed; later models are taken to.

    Older models want the thinking of the turn in progress unchanged. This comes from Anthropic's
    documentation and was never run against the live API.
    """
    if not (match := _CLAUDE.search(name)):
        return False
    version = int(match[2]), int(match[3] or 0)
    return version >= ((5, 1) if match[1] in ("fable", "mythos") else (5, 5))


def filled(message: BaseMessage) -> BaseMessage:
    """The message, with a placeholder if it would be refused for having nothing in it."""
    blocks = blocks_of(message)
    if any(block.get("type") != "text" or block.get("text", "").strip() for block in blocks):
        return message
    if getattr(message, "tool_calls", None):
        return altered(message, "repaired", content="") if blocks else message
    if role_of(message) == "system" or (
        isinstance(message, ToolMessage) and message.status != "error"
    ):
        return message
    return altered(message, "repaired", content=EMPTY)


def without_blocks(message: BaseMessage, goes: Callable[[dict[str, Any]], bool]) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    rest = [block for block in blocks_of(message) if not goes(block)]
    if len(rest) == len(message.content):
        return message
    return filled(altered(message, "repaired", content=rest or ""))


def without_thinking(message: BaseMessage) -> BaseMessage:
    if not isinstance(message, AIMessage):
        return message
    return without_blocks(message, lambda block: block_type(block) in THINKING)


def without_last_reasoning(message: BaseMessage) -> BaseMessage:
    """OpenAI refuses a reasoning item with no item after it, as a reply that was cut off has."""
    if isinstance(message.content, str) or getattr(message, "tool_calls", None):
        return message
    last = []
    for block in reversed(blocks_of(message)):
        if block.get("type") != "reasoning" or not str(block.get("id")).startswith("rs_"):
            break
        last.append(block)
    return without_blocks(message, last.__contains__) if last else message


def without_item_ids(message: BaseMessage) -> BaseMessage:
    """OpenAI refuses a call that names its stored item, if the reasoning before that is gone."""
    blocks = []
    for block in blocks_of(message):
        if block.get("type") == "function_call":
            block = _without("id", block)
        elif "item_id" in (block.get("extras") or ()):
            block = {**block, "extras": _without("item_id", block["extras"])}
        blocks.append(block)
    extras = _without("__openai_function_call_ids__", message.additional_kwargs)
    return altered(message, "repaired", content=blocks, additional_kwargs=extras)


def _without(key: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != key}


def with_fillers(messages: Iterable[BaseMessage], rules: Rules) -> Iterator[BaseMessage]:
    """Adds the turns that the rules miss. Each depends only on what precedes it."""
    previous = speaker = ""
    remaining = iter(messages)
    for message in remaining:
        role = role_of(message)
        calls = bool(getattr(message, "tool_calls", None))
        if role == "assistant" and (
            not speaker
            or (calls and previous == "assistant" and rules.call_follows_user)
            or (not calls and speaker == "assistant" and rules.alternate)
        ):
            yield _filler(HumanMessage, "(Go on.)", message)
            speaker = "user"
        elif role == speaker == "user" and rules.alternate:
            yield _filler(AIMessage, "(Noted.)", message)
        yield message
        previous = role
        if role in ("user", "assistant") and not calls:
            speaker = role
        if speaker and not (rules.alternate or rules.call_follows_user):
            yield from remaining


def _filler(kind: type[HumanMessage | AIMessage], text: str, before: BaseMessage) -> BaseMessage:
    name = "langgraph_ctx-" + digest(id_of(before), "filler")
    return kind(text, id=name, response_metadata=made("filler"))
