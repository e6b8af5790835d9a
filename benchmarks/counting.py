"""How far token counts are from what providers billed.

Run `python -m benchmarks.counting DATA`, where DATA holds `support.jsonl.gz` and `usage.jsonl.gz`.
"""

import argparse
import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.messages.utils import count_tokens_approximately

from langgraph_ctx.tokens.counter import count_tokens

LARGE_REQUEST = 1000


def counting_error(data: Path) -> dict[str, dict[str, float]]:
    """For each set of requests: its size, and each counter's 95th-percentile relative error.

    The sets are every step of `support`, and each provider's large requests in `usage`.
    """
    errors: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for label, record, messages, billed in _requests(data):
        ours = count_tokens(messages, model=record["model"], tools=record["tools"])
        theirs = count_tokens_approximately(messages, tools=record["tools"])
        errors[label].append((abs(ours / billed - 1), abs(theirs / billed - 1)))
    return {
        label: {
            "requests": len(pairs),
            "count_tokens": _p95([ours for ours, _ in pairs]),
            "count_tokens_approximately": _p95([theirs for _, theirs in pairs]),
        }
        for label, pairs in errors.items()
    }


def _requests(data: Path) -> Iterator[tuple[str, dict[str, Any], list[BaseMessage], int]]:
    for record in _records(data / "support.jsonl.gz"):
        messages = convert_to_messages(record["messages"])
        for index, billed in record["prompt_tokens_at"].items():
            yield "support", record, messages[: int(index)], billed
    for record in _records(data / "usage.jsonl.gz"):
        if record["prompt_tokens"] >= LARGE_REQUEST:
            messages = convert_to_messages(record["messages"])
            yield f"usage_{record['provider']}", record, messages, record["prompt_tokens"]


def _records(path: Path) -> Iterator[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def _p95(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print(json.dumps(counting_error(parser.parse_args().data), indent=2))
