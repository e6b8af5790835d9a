"""How kept values read: one line for each origin, and each value with its label."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from langgraph_ctx.compaction.values import ASSISTANT, USER, WITHIN, Value
from langgraph_ctx.history.content import to_json

_Fields = dict[str, list[str]]

_SEPARATOR = re.compile(r'[\s,;|()"=]')


def value_lines(values: Iterable[Value]) -> Iterator[str]:
    by_origin: dict[str, list[Value]] = {}
    for value in values:  # The latest answer goes last, so that it reads as the latest.
        by_origin[value.origin] = found = by_origin.pop(value.origin, [])
        found.append(value)
    for origin, found in by_origin.items():
        if origin in (USER, ASSISTANT):
            quotes, quoted = [], ""
            for value in found:
                if value.text not in quoted:
                    quotes.append(value.key)
                    quoted += f"{value.key}\n"
            yield f"- {origin}: " + ", ".join(map(to_json, quotes))
        else:
            yield f"- {' '.join(origin.split())}: " + "; ".join(_objects(found))


def _objects(values: list[Value]) -> Iterator[str]:
    """`name (key=a b, other=c)`, or for objects with the same keys `(name key): x a | y b`."""
    objects: dict[str, _Fields] = {}
    for value in values:
        objects.setdefault(value.holder, {}).setdefault(value.key, []).append(value.text)
    named = [_identified(holder, fields) for holder, fields in objects.items()]
    for _, run in groupby(named, lambda pair: _row_kind(pair[1]) or id(pair)):
        rows = list(run)
        if len(rows) > 1:
            yield _table(rows)
            continue
        name, fields = rows[0]
        text = ", ".join(_key(key) + " ".join(map(_plain, texts)) for key, texts in fields.items())
        yield f"{_plain(name)} ({text})" if name else text


def _identified(holder: str, fields: _Fields) -> tuple[str, _Fields]:
    """With its id, without which an amount or a status would belong to no object in particular."""
    name, _, own_id = holder.rpartition("\t")
    key, _, text = own_id.partition("=")
    return name, {key: [text], **fields} if text else fields


def _row_kind(fields: _Fields) -> str | None:
    simple = all(len(texts) == 1 and not key.endswith(WITHIN) for key, texts in fields.items())
    return next(iter(fields)) if simple else None


def _table(rows: list[tuple[str, _Fields]]) -> str:
    names = {name for name, _ in rows}
    if len(names) > 1:
        rows = [(name, {"name": [name or "-"], **fields}) for name, fields in rows]
    keys = list(dict.fromkeys(key for _, fields in rows for key in fields))
    cells = (" ".join(_plain(fields.get(key, "-")[0]) for key in keys) for _, fields in rows)
    title = f"{_plain(rows[0][0])} " if len(names) == 1 and rows[0][0] else ""
    if len(keys) == 1:
        column = _key(keys[0]) + " ".join(cells)
        return f"{title}({column})" if title else column
    return f"{title}({' '.join(map(_plain, keys))}): {' | '.join(cells)}"


def _key(key: str) -> str:
    if key.endswith(WITHIN):
        return f"{_plain(key.removesuffix(WITHIN)) or 'text'} containing "
    return f"{_plain(key)}=" if key else ""


def _plain(text: str) -> str:
    return to_json(text) if _SEPARATOR.search(text) else text
