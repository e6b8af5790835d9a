"""Recorded conversations, read from a data folder."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages

from benchmarks.checker import overhead

SUPPORT_ROOM = 2_000
CODING_BUDGET = 8_000


@dataclass(frozen=True)
class Conversation:
    id: str
    model: str
    system: str
    tools: list[dict[str, Any]]
    messages: list[BaseMessage]
    budget: int

    def steps(self) -> list[int]:
        """The index of each AI message that a model wrote; an opening greeting had no prompt."""
        return [i for i, m in enumerate(self.messages) if i and isinstance(m, AIMessage)]

    def history(self, step: int) -> list[BaseMessage]:
        """All that came before `messages[step]`, the system message first."""
        return [SystemMessage(self.system), *self.messages[:step]]


def records(data: Path, name: str) -> Iterator[dict[str, Any]]:
    with gzip.open(data / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def load(data: Path, name: str) -> list[Conversation]:
    """The conversations of `support`, `coding` or `coding_text`."""
    return [_conversation(record, name) for record in records(data, name)]


def _conversation(record: dict[str, Any], name: str) -> Conversation:
    first, *rest = record["messages"]
    system, tools = first["content"], record.get("tools", [])
    messages = convert_to_messages(
        {**message, "content": message["content"] or "", "id": f"{record['id']}:{index}"}
        for index, message in enumerate(rest)
    )
    budget = overhead(system, tools) + SUPPORT_ROOM if name == "support" else CODING_BUDGET
    return Conversation(record["id"], record["model"], system, tools, messages, budget)
