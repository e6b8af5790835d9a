"""The parts of a message: its role, text, media, thinking and tool calls."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, ToolCall

from langgraph_ctx.history.marks import Altered, altered

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "human": "user",
    "user": "user",
    "tool": "tool",
    "SystemMessageChunk": "system",
    "HumanMessageChunk": "user",
    "ToolMessageChunk": "tool",
}
MEDIA = frozenset(
    {"image", "image_url", "input_image", "audio", "input_audio", "video", "media"}
    | {"file", "input_file", "document", "text-plain"}
)
THINKING = frozenset({"thinking", "redacted_thinking", "reasoning"})
# Content blocks that repeat a tool call: the names of their id and argument fields.
_MIRRORS = {
    "tool_use": ("id", "input"),
    "tool_call": ("id", "args"),
    "invalid_tool_call": ("id", "args"),
    "function_call": ("call_id", "arguments"),
}
_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
_KEYED_BY_CALL = ("__gemini_function_call_thought_signatures__", "__openai_function_call_ids__")


def role_of(message: BaseMessage) -> Role:
    name = message.role if isinstance(message, ChatMessage) else message.type
    return _ROLES.get(name, "assistant")


def blocks_of(message: BaseMessage) -> list[dict[str, Any]]:
    content = message.content
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]


def block_type(block: dict[str, Any]) -> str:
    """The type of a block, seen through LangChain's `non_standard` wrapper."""
    inner = block.get("value") if block.get("type") == "non_standard" else None
    return str((inner if isinstance(inner, dict) else block).get("type"))


def is_mirror(block: dict[str, Any]) -> bool:
    return block.get("type") in _MIRRORS


def text_of(message: BaseMessage) -> str:
    """What a message says, with media named and other data as JSON. No thinking, no calls."""
    if isinstance(message.content, str):
        return message.content
    parts = []
    for block in blocks_of(message):
        kind = block_type(block)
        if isinstance(block.get("text"), str):
            parts.append(block["text"])
        elif kind in MEDIA:
            parts.append(f"[{kind}]")
        elif kind not in THINKING and not is_mirror(block):
            parts.append(to_json(block))
    return "\n".join(parts)


def full_text(message: BaseMessage) -> str:
    """The text of a message and of its tool calls."""
    calls = [f"{c['name']}({to_json(c['args'])})" for c in calls_of(message)]
    return "\n".join(filter(None, [text_of(message), *calls]))


def to_json(value: object) -> str:
    return _JSON.encode(value)


def parse_json(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that a text consists of, if it is one."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        return None


def calls_of(message: BaseMessage) -> list[ToolCall]:
    """Every call that an adapter would send: also unparseable ones, and blocks with no call."""
    if not isinstance(message, AIMessage):
        return []
    calls = list(message.tool_calls)
    for bad in message.invalid_tool_calls:
        calls.append(_call(bad.get("name"), bad.get("args"), bad.get("id")))
    if not isinstance(message.content, str):
        known = {call["id"] for call in calls}
        for block in filter(is_mirror, blocks_of(message)):
            id_field, args_field = _MIRRORS[block["type"]]
            if block.get(id_field) not in known:
                calls.append(_call(block.get("name"), block.get(args_field), block.get(id_field)))
    return calls


def with_calls(message: AIMessage, calls: Sequence[ToolCall], kind: Altered) -> AIMessage:
    """A copy in which `calls` take the places of `calls_of(message)`, wherever they are held."""
    pairs = list(zip(calls_of(message), calls, strict=True))
    extras = {
        key: value
        for key, value in message.additional_kwargs.items()
        if key not in ("tool_calls", "function_call")  # Raw copies of what is being replaced.
    }
    for key in _KEYED_BY_CALL:
        if held := extras.get(key):
            extras[key] = {new["id"]: held[old["id"]] for old, new in pairs if old["id"] in held}
    content = message.content
    if not isinstance(content, str):
        content = [_mirrored(b, pairs) if is_mirror(b) else b for b in blocks_of(message)]
    fields = {"tool_calls": list(calls), "invalid_tool_calls": [], "additional_kwargs": extras}
    return altered(message, kind, content=content, **fields)


def _mirrored(block: dict[str, Any], pairs: list[tuple[ToolCall, ToolCall]]) -> dict[str, Any]:
    id_field, args_field = _MIRRORS[block["type"]]
    for position, (old, new) in enumerate(pairs):
        if old["id"] == block.get(id_field):
            del pairs[position]  # Two calls may share an id.
            args = to_json(new["args"]) if args_field == "arguments" else new["args"]
            kind = block["type"].removeprefix("invalid_")
            rest = {k: v for k, v in block.items() if k not in ("partial_json", "error")}
            return {**rest, "type": kind, id_field: new["id"], args_field: args}
    return block


def _call(name: str | None, args: object, call_id: str | None) -> ToolCall:
    parsed = parse_json(args) if isinstance(args, str) else args
    valid = parsed if isinstance(parsed, dict) else {"unparsed_arguments": args or ""}
    return ToolCall(name=name or "unknown_tool", args=valid, id=call_id, type="tool_call")
