"""What leaves the prompt, as plain text without secrets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.groups import Group, flatten
from langgraph_ctx.history.content import Role, calls_of, role_of, text_of, to_json
from langgraph_ctx.history.identity import id_of
from langgraph_ctx.history.marks import MADE, kind_of
from langgraph_ctx.redaction import redact_secrets

_LONGEST = 400_000
_BARE = 200


@dataclass(frozen=True, slots=True)
class Passage:
    id: str
    role: Role
    text: str
    calls: tuple[tuple[str, str], ...]
    """Names and JSON arguments: of the calls that a reply makes, or the one a result answers."""
    caller: str
    """The id of the message that made those calls."""

    def __str__(self) -> str:
        calls = "; ".join(f"{name}({arguments})" for name, arguments in self.calls)
        if self.role == "tool":
            return f"[result of {self.calls[0][0] if self.calls else 'a tool'}] {self.text}"
        return f"[{self.role}] {self.text}" + (f"\n[assistant calls] {calls}" if calls else "")


def passages_leaving(
    before: Sequence[Group], after: Sequence[Group], redact: Callable[[str], str]
) -> list[Passage]:
    """The messages of `before` that are missing or shortened in `after`."""
    staying = {id(message) for message in flatten(after)}
    passages: list[Passage] = []
    for at, group in enumerate(before):
        if any(id(message) not in staying for message in group.messages):
            answers = at and group.kind == "user" and before[at - 1].kind == "assistant"
            clean = partial(_answer, before[at - 1].text, redact) if answers else redact
            passages += _passages(group, staying, clean)
    return passages


def _answer(question: str, redact: Callable[[str], str], text: str) -> str:
    """A bare password is known only by the question before it."""
    if len(text) < _BARE:
        text = _named(redact_secrets(question.rstrip()[-120:]) + "\n", text)
    return redact(text)


def _named(lead: str, text: str) -> str:
    """`text` without the secrets that `lead` shows to be such."""
    both = redact_secrets(lead + text)
    return both[len(lead) :] if both.startswith(lead) else text


def _passages(group: Group, staying: set[int], redact: Callable[[str], str]) -> Iterator[Passage]:
    made: dict[str | None, tuple[tuple[str, str], str]] = {}
    for message in group.messages:
        calls = [(c["id"], (c["name"], redact(to_json(c["args"])))) for c in calls_of(message)]
        made.update({call_id: (call, id_of(message)) for call_id, call in calls})
        if id(message) in staying or _has_left_already(message):
            continue
        own, caller = tuple(call for _, call in calls), id_of(message)
        if answered := made.get(getattr(message, "tool_call_id", None)):
            own, caller = (answered[0],), answered[1]
        text = text_of(message)
        if len(text) > _LONGEST:
            text = f"{text[: _LONGEST // 2]} […] {text[-_LONGEST // 2 :]}"
        if answered and len(text) < _BARE:  # As from `get_password`.
            text = _named(f"{answered[0][0]} ", text)
        yield Passage(id_of(message), role_of(message), redact(text), own, caller)


def _has_left_already(message: BaseMessage) -> bool:
    kind = kind_of(message)
    return kind in MADE or (kind == "masked" and role_of(message) == "tool")
