"""A prompt kept as its differences from the whole history, so that the history can stay whole."""

from typing import Any

from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict

from langgraph_ctx.compaction.notes import SUMMARY_ID
from langgraph_ctx.history.identity import content_digest, digest, id_of
from langgraph_ctx.history.marks import kind_of
from langgraph_ctx.history.providers import without_thinking


def view_of(history: list[BaseMessage], prompt: list[BaseMessage]) -> dict[str, Any] | None:
    """The edits that turn `history` into `prompt`, but for what the repair derives anew."""
    originals = {id_of(message): message for message in history}
    present = {message.id for message in prompt}
    gone = [at for at, message in enumerate(history) if message.id not in present]
    cut = gone[-1] + 1 if gone else 0
    view: dict[str, Any] = {
        "through": id_of(history[cut - 1]) if cut else None,
        "but": [id_of(message) for message in history[:cut] if message.id in present],
        "bare": [],
        "replaced": [],
        "inserted": [],
    }
    waiting: list[BaseMessage] = []
    for message in prompt:
        original = originals.get(id_of(message))
        if original is None:
            if kind_of(message) in ("summary", "source"):
                waiting.append(message)
            continue
        view["inserted"] += ([message.id, message_to_dict(made)] for made in waiting)
        waiting = []
        if original is not message and original != message:
            if without_thinking(original) == message:
                view["bare"].append(message.id)
            else:
                view["replaced"].append(message_to_dict(_without_artifact(message)))
    view["inserted"] += ([None, message_to_dict(made)] for made in waiting)
    view = {name: value for name, value in view.items() if value}
    return {**view, "digest": _hidden_digest(history, view)} if view else None


def applied(history: list[BaseMessage], view: dict[str, Any] | None) -> list[BaseMessage]:
    """The prompt and all that came after it.

    If what the view hides was edited or deleted, the summary is void and the whole history is back.
    """
    if not view:
        return history
    if view["digest"] != _hidden_digest(history, view):
        made = view.get("inserted", ())
        view = {"inserted": [entry for entry in made if entry[1]["data"]["id"] != SUMMARY_ID]}
    replaced = {message.id: message for message in messages_from_dict(view.get("replaced", []))}
    bare, hidden = set(view.get("bare", ())), _hidden(history, view)
    inserted: dict[str | None, list[BaseMessage]] = {}
    for before, data in view.get("inserted", ()):
        inserted.setdefault(before, []).extend(messages_from_dict([data]))
    messages: list[BaseMessage] = []
    for message in history:
        if message.id not in hidden:
            messages += inserted.pop(message.id, ())
            messages.append(
                without_thinking(message)
                if message.id in bare
                else replaced.get(message.id, message)
            )
    # What stood before a message that has been deleted goes to the front.
    start = next((at for at, m in enumerate(messages) if m.type != "system"), len(messages))
    return [*messages[:start], *(m for made in inserted.values() for m in made), *messages[start:]]


def _hidden(history: list[BaseMessage], view: dict[str, Any]) -> set[str | None]:
    names = [message.id for message in history]
    cut = names.index(view["through"]) + 1 if view.get("through", "") in names else 0
    return set(names[:cut]).difference(view.get("but", ()))


def _hidden_digest(history: list[BaseMessage], view: dict[str, Any]) -> str:
    names = _hidden(history, view) | {data["data"]["id"] for data in view.get("replaced", ())}
    return digest(*(content_digest(message) for message in history if message.id in names))


def _without_artifact(message: BaseMessage) -> BaseMessage:
    """An artifact is never sent to the model, and may be large or no JSON."""
    return (
        message.model_copy(update={"artifact": None}) if hasattr(message, "artifact") else message
    )
