"""A prompt kept as its differences from the whole history, so that the history can stay whole."""

from itertools import pairwise
from typing import Any

from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict

from langgraph_ctx.compaction.notes import SUMMARY_ID
from langgraph_ctx.history.identity import content_digest, digest, id_of
from langgraph_ctx.history.marks import PLACED, kind_of
from langgraph_ctx.history.providers import without_thinking


def view_of(
    history: list[BaseMessage], prompt: list[BaseMessage], stored: list[BaseMessage] | None = None
) -> dict[str, Any] | None:
    """The edits that turn `history` into `prompt`, but for what the repair derives anew.

    `stored` is the state's own list, where `history` is a copy that was edited for one request.
    """
    stored = history if stored is None else stored
    originals = _staying(history, prompt)
    gone = {message.id for message in history} - originals.keys()
    cut = next((at + 1 for at in reversed(range(len(stored))) if stored[at].id in gone), 0)
    view: dict[str, Any] = {
        "through": id_of(stored[cut - 1]) if cut else None,
        "but": [id_of(message) for message in stored[:cut] if message.id not in gone],
        "bare": [],
        "replaced": [],
        "inserted": [],
    }
    waiting: list[BaseMessage] = []
    for message in prompt:
        original = originals.get(id_of(message))
        if original is None:
            if kind_of(message) in PLACED:
                waiting.append(message)
            continue
        view["inserted"] += ([message.id, message_to_dict(made)] for made in waiting)
        waiting = []
        if original is not message and original != message:
            if without_thinking(original) == message:
                view["bare"].append(message.id)
            else:
                view["replaced"].append(message_to_dict(_with_artifact(message, None)))
    view["inserted"] += ([None, message_to_dict(made)] for made in waiting)
    view = {name: value for name, value in view.items() if value}
    return {**view, "digest": _hidden_digest(stored, view)} if view else None


def applied(
    history: list[BaseMessage], view: dict[str, Any] | None, stored: list[BaseMessage] | None = None
) -> list[BaseMessage]:
    """The prompt and all that came after it.

    If what the view hides was edited or deleted, the summary is void and the whole history is back.
    """
    if not view:
        return history
    stored = history if stored is None else stored
    if view["digest"] != _hidden_digest(stored, view):
        void = {SUMMARY_ID, *(message.id for message in history)}
        view = {"inserted": [e for e in view.get("inserted", ()) if e[1]["data"]["id"] not in void]}
    replaced = {message.id: message for message in messages_from_dict(view.get("replaced", []))}
    bare, hidden = set(view.get("bare", ())), _hidden(stored, view)
    inserted: dict[str | None, list[BaseMessage]] = {}
    for before, data in view.get("inserted", ()):
        inserted.setdefault(before, []).extend(messages_from_dict([data]))
    messages: list[BaseMessage] = []
    for message in history:
        if message.id in hidden:
            continue
        messages += inserted.pop(message.id, ())
        if message.id in replaced:
            messages.append(
                _with_artifact(replaced[message.id], getattr(message, "artifact", None))
            )
        else:
            messages.append(without_thinking(message) if message.id in bare else message)
    # What stood before a message that has been deleted goes to the front.
    start = next((at for at, m in enumerate(messages) if m.type != "system"), len(messages))
    return [*messages[:start], *(m for made in inserted.values() for m in made), *messages[start:]]


def _staying(history: list[BaseMessage], prompt: list[BaseMessage]) -> dict[str, BaseMessage]:
    """What keeps its place in the prompt. A summary or source that changed is inserted anew."""
    sent = {id_of(message): message for message in prompt}
    staying = {id_of(message): message for message in history if message.id in sent}
    old_next, new_next = dict(pairwise(staying)), dict(pairwise(n for n in sent if n in staying))
    for name, message in sent.items():
        if name in staying and kind_of(message) in PLACED:
            moved = old_next.get(name) != new_next.get(name)
            if moved or staying[name] != message:
                del staying[name]
    return staying


def _hidden(history: list[BaseMessage], view: dict[str, Any]) -> set[str | None]:
    names = [message.id for message in history]
    cut = names.index(view["through"]) + 1 if view.get("through", "") in names else 0
    return set(names[:cut]).difference(view.get("but", ()))


def _hidden_digest(history: list[BaseMessage], view: dict[str, Any]) -> str:
    names = _hidden(history, view) | {data["data"]["id"] for data in view.get("replaced", ())}
    return digest(*(content_digest(message) for message in history if message.id in names))


def _with_artifact(message: BaseMessage, artifact: object) -> BaseMessage:
    """An artifact may be large or no JSON, so the view leaves it with the original."""
    if not hasattr(message, "artifact"):
        return message
    return message.model_copy(update={"artifact": artifact})
