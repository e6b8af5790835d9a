"""Facts about a user that outlive a thread, in LangGraph's store."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.store.base import BaseStore, Item

from langgraph_ctx.compaction.passages import Passage
from langgraph_ctx.errors import require_at_least
from langgraph_ctx.history.identity import reference
from langgraph_ctx.history.marks import FORMAT, check_format
from langgraph_ctx.sources.facts import stated_facts
from langgraph_ctx.sources.source import Source
from langgraph_ctx.steps import Steps, call

KEY = "long_term_memory"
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
    """For each user. Past it, the fact that was stated longest ago goes."""
    user_key: str = "user_id"
    """Names the user in the run's context or `configurable`. A run without one has no memory."""

    def __post_init__(self) -> None:
        require_at_least(1, max_tokens=self.max_tokens, max_facts=self.max_facts)

    @staticmethod
    def namespace(user: object) -> tuple[str, ...]:
        """Where a user's facts are stored. Hashed, since stores match namespaces by prefix."""
        return (*_ROOT, hashlib.sha256(str(user).encode()).hexdigest()[:32])


def layer_of(memory: Memory) -> Source:
    return Source(KEY, max_tokens=memory.max_tokens, priority=memory.priority)


def recalled(store: BaseStore, user: object) -> Steps[list[str]]:
    items = yield from _facts(store, Memory.namespace(user))
    lines = [f"- {item.value['text']}" for item in items]
    return ["Known about this user from earlier chats, newest first:", *lines] if lines else []


def promote(
    memory: Memory,
    store: BaseStore,
    user: object,
    thread_id: str | None,
    passages: Sequence[Passage],
    told: Mapping[str, str],
) -> Steps[bool]:
    """Stores the facts in what left the prompt, and those `told` by the summarizer."""
    found: dict[str, dict[str, Any]] = {}
    for passage in passages:
        for topic, text in stated_facts(passage.text) if passage.role == "user" else ():
            found[topic] = {"text": f"The user said: {text}", "refs": [reference(passage.id)]}
    for topic, text in told.items():
        topic = " ".join(topic.lower().replace("_", " ").split())[:60]
        found.setdefault(topic, {"text": f"{topic}: {text}", "refs": []})
    found = {topic: fact for topic, fact in found.items() if "[secret]" not in fact["text"]}
    if not found:
        return False
    namespace = Memory.namespace(user)
    for topic, fact in list(found.items())[-memory.max_facts :]:
        text = " ".join(fact["text"].split())[:_LONGEST]
        value = {"v": FORMAT, **fact, "text": text, "thread": thread_id}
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
