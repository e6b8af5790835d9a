"""Full-text search of a branch, by SQLite's FTS5.

The index lives in the process alone, so that an encrypted transcript stays encrypted at rest.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.relevance import CJK, STOPWORDS
from langgraph_ctx.history.content import full_text
from langgraph_ctx.history.identity import id_of
from langgraph_ctx.lru import Lru
from langgraph_ctx.steps import Steps
from langgraph_ctx.transcript.branch import Branch

_MOST_TERMS = 256


@dataclass(frozen=True)
class Hit:
    message: BaseMessage
    score: float
    """Higher is better. Scores compare only within one search."""


class TextIndex:
    """The messages of a chain, up to its segment number `segments`."""

    def __init__(self) -> None:
        import sqlite3

        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE m USING fts5(text, tokenize='porter unicode61')")
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self.segments = 0
        self.head = ""
        self.weight = 0

    def __del__(self) -> None:
        self._db.close()

    def add(self, messages: Iterable[BaseMessage]) -> None:
        for message in messages:
            name, text = id_of(message), _spaced(full_text(message))
            if name not in self._rows:
                self._rows[name] = len(self._ids)
                self._ids.append(name)
            self._db.execute("REPLACE INTO m(rowid, text) VALUES (?, ?)", (self._rows[name], text))
            self.weight += 2 * len(text) + 200

    def ranked(self, terms: list[str], limit: int, extra: list[BaseMessage]) -> dict[str, float]:
        """`extra` counts for this search alone."""
        self._db.commit()
        size, weight = len(self._ids), self.weight
        try:
            self.add(extra)
            # BM25 gives no weight to a term that most messages hold, yet would score them all.
            rare = [term for term in terms if not self._is_common(term)]
            best = self._best(rare, limit) if 0 < len(rare) < len(terms) else {}
            return best if len(best) == limit else self._best(terms, limit)
        finally:
            self._db.rollback()
            for name in self._ids[size:]:
                del self._rows[name]
            del self._ids[size:]
            self.weight = weight

    def _is_common(self, term: str) -> bool:
        query = "SELECT 1 FROM m WHERE m MATCH ? LIMIT 1 OFFSET ?"
        return bool(self._db.execute(query, (term, len(self._ids) // 2)).fetchone())

    def _best(self, terms: list[str], limit: int) -> dict[str, float]:
        query = "SELECT rowid, -rank FROM m WHERE m MATCH ? ORDER BY rank, rowid DESC LIMIT ?"
        rows = self._db.execute(query, (" OR ".join(terms), limit))
        return {self._ids[row]: score for row, score in rows}


def search(branch: Branch, query: str, limit: int, cache: Lru[TextIndex]) -> Steps[list[Hit]]:
    terms = _terms(query)
    if not terms:
        return []
    chain, entries = branch.chain, branch.index.entries
    key = (chain.records.thread_id, chain.epoch, entries[0].name if entries else None)
    index = cache.pop(key)  # Checked out, so that two searches never share a connection.
    if index is None or [e.name for e in entries[index.segments - 1 :][:1]] != [index.head]:
        index = TextIndex()
    for entry in entries[index.segments :]:
        record = yield from chain.records.read(entry.name)
        index.add(record["messages"] + record["edits"])
        index.segments, index.head = index.segments + 1, entry.name
    scores = index.ranked(terms, limit, list(branch.window.values()))
    if entries:
        cache.put(key, index, index.weight)
    return [Hit(m, scores[id_of(m)]) for m in (yield from branch.get(list(scores)))]


def _spaced(text: str) -> str:
    """The tokenizer splits at spaces alone, so each CJK character becomes a word."""
    text = text.replace("\0", " ")
    if text.isascii():
        return text
    return re.sub(f"[{CJK}]", r" \g<0> ", text).encode(errors="replace").decode()


def _terms(query: str) -> list[str]:
    """The query's words, each quoted, so that none is an operator.

    Neighbouring words count again as a phrase, and an id such as `ORD-17` more still. CJK counts
    by pairs of characters.
    """
    text = query.lower().encode(errors="replace").decode()
    phrases = [" ".join(p) for run in re.findall(f"[{CJK}]+", text) for p in pairwise(run)]
    phrases += re.findall(f"(?<![{CJK}])[{CJK}](?![{CJK}])", text)
    words: list[str] = []
    for token in re.sub(f"[{CJK}]", " ", text).split():
        parts = re.findall(r"[^\W_]+", token)
        words += parts
        if len(parts) > 1 and not STOPWORDS.issuperset(parts[1:]):
            phrases += [" ".join(parts)] * 2
    telling = [word for word in dict.fromkeys(words) if word not in STOPWORDS]
    phrases += (" ".join(pair) for pair in pairwise(words) if STOPWORDS.isdisjoint(pair))
    terms = [*telling, *phrases] or words
    return [f'"{term}"' for term in terms[:_MOST_TERMS]]
