"""Facts about a user that outlive a thread, in LangGraph's store."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.store.base import BaseStore, Item

from langgraph_ctx.compaction.passages import Passage
from langgraph_ctx.compaction.relevance import terms
from langgraph_ctx.errors import require_at_least
from langgraph_ctx.history.identity import reference
from langgraph_ctx.history.marks import FORMAT, check_format
from langgraph_ctx.redaction import MARK, redact_secrets
from langgraph_ctx.sources.facts import is_lasting, stated_facts, topic_of
from langgraph_ctx.sources.source import Source
from langgraph_ctx.steps import Steps, call

KEY = "long_term_memory"
HEADING = "Remembered about this user, newest first. What they say in this chat overrules it."
_ROOT = ("langgraph_ctx", "memory")
_PAGE = 500
_LONGEST = 300


@dataclass(frozen=True, kw_only=True)
class Memory:
    """A source that learns lasting facts at each compaction, and shows them in all of a user's
    threads. The graph needs a store."""

    max_tokens: int = 500
    priority: int = 0
    max_facts: int = 50
    """For each user. Past it, the fact that was stored longest ago goes."""
    user_key: str = "user_id"
    """Names the user in the run's context or `configurable`. A run without one has no memory."""

    def __post_init__(self) -> None:
        require_at_least(1, max_tokens=self.max_tokens, max_facts=self.max_facts)

    @staticmethod
    def namespace(user: object) -> tuple[str, ...]:
        """Where a user's facts are stored. Hashed, since stores match namespaces by prefix."""
        return (*_ROOT, hashlib.sha256(str(user).encode()).hexdigest()[:32])


class Layer(Source):
    """The source that shows a user's facts."""


def layer_of(memory: Memory) -> Source:
    return Layer(KEY, max_tokens=memory.max_tokens, priority=memory.priority)


def recalled(store: BaseStore, user: object) -> Steps[list[str]]:
    items = yield from _facts(store, Memory.namespace(user))
    return [f"- {item.value['text']}" for item in items]


def promote(
    memory: Memory,
    store: BaseStore,
    user: object,
    thread_id: str | None,
    passages: Sequence[Passage],
    told: Mapping[str, str],
) -> Steps[bool]:
    """Stores the facts in what left the prompt, and those `told` by the summarizer."""
    found = _found(passages, told)
    if not found:
        return False
    namespace = Memory.namespace(user)
    known = {item.key: item.value for item in (yield from _facts(store, namespace))}
    for topic, fact in list(found.items())[-memory.max_facts :]:
        old = known.get(topic, {})
        # Storing a fact again would reorder the layer, and cost each thread its cached prefix.
        if (old.get("text"), old.get("thread")) != (fact["text"], thread_id):
            value = {"v": FORMAT, **fact, "thread": thread_id}
            yield call(store, "put", namespace, topic, value, index=False)
    for item in (yield from _facts(store, namespace))[memory.max_facts :]:
        yield call(store, "delete", namespace, item.key)
    return True


def forget_facts(store: BaseStore, thread_id: str, message_ids: Collection[str]) -> Steps[None]:
    """A summarizer's fact cannot be traced to one message, so all those of the thread go."""
    refs = set(map(reference, message_ids))
    for item in (yield from _facts(store, _ROOT, {"thread": thread_id})):
        if refs.issuperset(item.value["refs"]):
            yield call(store, "delete", item.namespace, item.key)


def _found(passages: Sequence[Passage], told: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Facts by topic, oldest first."""
    found: dict[str, dict[str, Any]] = {}
    for passage in passages:
        for topic, words in stated_facts(passage.text) if passage.role == "user" else ():
            if MARK not in words:
                found.pop(topic := _plain(topic), None)
                text = f'The user said: "{_plain(words)}"'
                found[topic] = {"text": text, "refs": [reference(passage.id)]}
    stated = [terms(fact["text"]) for fact in found.values()]
    for name, words in told.items():
        name = _plain(name.replace("_", " "))[:60]
        text, wording = f"{name}: {_plain(words)}", terms(words)
        repeated = any(wording | terms(name) <= other for other in stated)
        repeated = repeated or (len(words) > 3 and any(wording <= other for other in stated))
        secret = MARK in redact_secrets(text)
        if words.strip() and is_lasting(name, words) and not (secret or (wording and repeated)):
            # The summarizer has also read the changes of mind that no cue marks.
            found[topic_of(name)] = {"text": text, "refs": []}
    return found


def _plain(text: str) -> str:
    """One short line, without the control characters that PostgreSQL refuses."""
    return "".join(filter(str.isprintable, " ".join(text.split())[:_LONGEST]))


def _facts(
    store: BaseStore, namespace: tuple[str, ...], where: dict[str, Any] | None = None
) -> Steps[list[Item]]:
    """Newest first."""
    items: list[Item] = []
    while True:
        page = yield call(store, "search", namespace, filter=where, limit=_PAGE, offset=len(items))
        items += page
        if len(page) < _PAGE:
            break
    for item in items:
        check_format(item.value, f"The long-term fact in {'/'.join(item.namespace)}")
    return sorted(items, key=lambda item: (item.updated_at, item.key), reverse=True)
