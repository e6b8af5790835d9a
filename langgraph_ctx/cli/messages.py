"""Turns one recorded message, in OpenAI's form or any of LangChain's, into a message object."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, messages_from_dict
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call
from pydantic import ValidationError

from langgraph_ctx.cli.documents import require_storable
from langgraph_ctx.history.content import blocks_of, calls_of, parse_json
from langgraph_ctx.history.marks import KEY

_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "tool", "function")
_TYPES = ("system", "human", "ai", "tool", "function", "chat")


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or "messages" in value:
        return False
    return bool(value.keys() & {"role", "type", "content"})


def message_from(value: object) -> BaseMessage:
    """Raises `ValueError`, with the cause."""
    if not isinstance(value, dict):
        raise ValueError('a message is an object such as {"role": "user", "content": "Hello"}')
    require_storable(value)
    try:
        message = _converted(value)
        for call in calls_of(message):
            require_storable(call["args"])
    except ValidationError as error:
        fault = error.errors()[0]
        field = fault["loc"][0] if fault["loc"] else "message"
        raise ValueError(f'its "{field}" is not valid: {fault["msg"]}') from error
    except KeyError as error:
        raise ValueError(f'"{error.args[0]}" is missing') from error
    except (TypeError, AttributeError) as error:
        raise ValueError(f"a field has the wrong shape: {error}") from error
    for block in blocks_of(message):
        kind = block.get("type", "")
        if not isinstance(kind, str) or (kind == "text" and not isinstance(block.get("text"), str)):
            raise ValueError('the "type" or the "text" of a content block is not a string')
    if KEY in message.response_metadata:
        raise ValueError("it comes from a compacted prompt. Replay the thread's transcript instead")
    message.additional_kwargs.pop("lc_source", None)  # A recorded summary is just a message here.
    if isinstance(message, AIMessage):
        # That bill was for the prompt of the recording, and would miscorrect the count of ours.
        message.usage_metadata = None
    return message


def _converted(value: dict[str, Any]) -> BaseMessage:
    if value.get("type") == "constructor":  # From `dumpd`.
        value = value["kwargs"]
    elif "data" in value and "content" not in value:  # From `messages_to_dict`.
        value = {**value["data"], "type": value["type"]}
    kind = str(value.get("type")).removesuffix("MessageChunk").lower()
    if kind == "chat" or (kind in _TYPES and "role" not in value):
        fields = {k: v for k, v in value.items() if k not in ("tool_call_chunks", "chunk_position")}
        return messages_from_dict([{"type": kind, "data": {**fields, "type": kind}}])[0]
    role = value.get("role") or value.get("type")
    if role not in _ROLES:
        found = "it has no role" if role is None else f"{str(role)[:40]!r} is not a role"
        raise ValueError(f"{found}. Use system, developer, user, assistant or tool")
    if not value.keys() & {"content", "tool_calls", "function_call"}:
        raise KeyError("content")
    return _from_openai({key: field for key, field in value.items() if field is not None}, role)


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("function", value.get("args")), dict)


def _from_openai(value: dict[str, Any], role: str) -> BaseMessage:
    calls, broken, listed = [], [], value.pop("tool_calls", [])
    if not isinstance(listed, list) or not all(map(_is_call, listed)):
        raise ValueError('"tool_calls" must be a list of objects, each with a "function"')
    for call in listed:
        if "function" in call:
            function = call["function"]
            args = function.get("arguments") or {}
            args = parse_json(args) if isinstance(args, str) else args
            if not isinstance(args, dict):  # Models do write these, and the node repairs them.
                broken.append(make_invalid_tool_call(call, "The arguments are not a JSON object."))
                continue
            call = {"name": function["name"], "args": args, "id": call.get("id")}
        calls.append(call)
    if calls:
        value["tool_calls"] = calls
    if isinstance(value.get("id"), int):
        value["id"] = str(value["id"])
    (message,) = convert_to_messages([{"content": "", **value, "role": role}])
    return AIMessage(**{**dict(message), "invalid_tool_calls": broken}) if broken else message
