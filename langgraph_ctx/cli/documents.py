"""Reads the JSON values of a file, within limits."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from langgraph_ctx.cli.problems import Problem

MAX_MEGABYTES = 50
MAX_DEPTH = 100
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"

_VALUE_START = re.compile(r"[^ \t\r\n]")


def documents(path: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line that it starts on. A JSON file has one, and JSON Lines many."""
    text = _text(path, name)
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            place = f"{name}, line {error.lineno}, column {error.colno}"
            raise Problem(f"{place}: not valid JSON: {cause}.") from error
        except RecursionError as error:
            raise Problem(f"{name}, line {line}: {TOO_DEEP}.") from error
        except ValueError as error:
            raise Problem(f"{name}, line {line}: a number has too many digits.") from error
        yield line, value


def require_storable(value: object) -> None:
    """Checkpoint serializers give up at depths and numbers that the JSON parser accepts."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if any(isinstance(each, int) and not -(2**63) <= each < 2**64 for each in level):
            raise ValueError("it holds a number of more than 64 bits, which LangGraph cannot store")
        holders = [each for each in level if isinstance(each, dict | list)]
        if not holders:
            return
        level = [v for each in holders for v in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(TOO_DEEP)


def _text(path: str, name: str) -> str:
    limit = MAX_MEGABYTES * 1_000_000
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = file.read(limit + 1)
        if len(data) <= limit and data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        if len(data) > limit:
            raise Problem(f"{name}: it holds more than {MAX_MEGABYTES} MB. Split it.")
        return data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Problem(f"{name}: the gzip data is damaged: {error}.") from error
    except OSError as error:
        raise Problem(f"{name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"not {error.encoding.upper()} text. Save it as JSON in UTF-8"
        raise Problem(f"{name}, line {line}: {cause}.") from error
