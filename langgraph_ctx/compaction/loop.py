"""The one path from a history to a prompt. After it, the prompt

1. fits the budget, with the system prompt, tool schemas and media counted;
2. holds each tool call together with exactly one result;
3. holds the system messages, the latest request and the newest group;
4. starts with the previous prompt, unless `prefix_changed` says otherwise.

Or else `BudgetExceeded` lists what takes the room.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.accounting import account, check_spending
from langgraph_ctx.compaction.compactor import Compaction, Compactor, summary_cap
from langgraph_ctx.compaction.groups import Group, Reading, digests_of, flatten, tokens_of
from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.compaction.oversize import fit_request, fit_results
from langgraph_ctx.compaction.report import Usage
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.errors import BudgetExceeded
from langgraph_ctx.history.identity import digest, id_of
from langgraph_ctx.history.marks import kind_of, mark_of
from langgraph_ctx.history.providers import with_fillers, without_thinking
from langgraph_ctx.steps import Steps

PlaceSources = Callable[[list[Group], int], Steps[list[Group]]]

_FILLER_TOKENS = 10
_LAYERS = {"user": "dialogue", "assistant": "dialogue", "tools": "tool_rounds"}


class Fit(NamedTuple):
    prompt: list[BaseMessage]
    groups: list[Group]
    """The prompt without its fillers."""
    changed: bool
    prefix_changed: bool
    memo: Memo
    previous: Usage | None
    compaction: Compaction | None


def fit(
    setup: Setup,
    messages: list[BaseMessage],
    memo: Memo,
    place_sources: PlaceSources | None = None,
    *,
    force: bool = False,
    pinned: Collection[str] = (),
) -> Steps[Fit]:
    """`messages` each have an id of their own, and are not changed."""
    reading = setup.reader.read(messages)
    groups = originals = reading.groups
    intact = _starts_as_before(setup, reading, memo)
    memo, previous = account(setup, memo, messages, intact)
    room = setup.budget.room(memo.calibration, memo.limit) - _filler_tokens(setup, groups)

    groups = fit_request(setup, groups, room)
    if place_sources:
        groups = yield from place_sources(groups, room)
    groups = fit_results(setup, groups, room, summary_cap(setup, room))
    compaction = yield from Compactor(setup, groups, room, memo, pinned).run(originals, force=force)
    if compaction:
        groups = compaction.groups
    if setup.rules.binds_thinking:
        signed = flatten(originals) if intact else [] if memo.digest else messages
        groups = _unsigned(setup, groups, signed)

    tokens = tokens_of(groups)
    if tokens > room:
        raise _does_not_fit(setup, groups, room)
    as_given = reading.seen and groups == originals and len(reading.digests) == len(messages)
    plain = list(messages) if as_given else flatten(groups)
    prompt = list(with_fillers(plain, setup.rules)) if setup.rules.strict else plain
    estimate = setup.budget.fixed + tokens + _FILLER_TOKENS * (len(prompt) - len(plain))
    used = memo.calibration.corrected(estimate)
    summarizer_tokens = compaction.summarized.tokens if compaction else 0
    if not summarizer_tokens:  # Otherwise the check came before the summarizer's call.
        check_spending(setup, memo, used)

    if as_given:
        changed = len(prompt) != len(plain)
    else:
        changed = list(map(vars, prompt)) != list(map(vars, messages))
    if changed or groups != originals:
        reading = Reading(groups, digests_of(groups))
        intact = _starts_as_before(setup, reading, memo)
    setup.reader.remember(prompt, reading, tokens)
    return Fit(
        prompt=prompt if changed else list(messages),
        groups=groups,
        changed=changed,
        prefix_changed=bool(memo.digest) and not intact,
        memo=memo._replace(
            size=len(plain),
            last=id_of(plain[-1]) if plain else "",
            digest=digest(setup.digest, *reading.digests),
            estimate=estimate,
            used=used,
            spent=memo.spent + summarizer_tokens,
        ),
        previous=previous,
        compaction=compaction,
    )


def layers(setup: Setup, groups: list[Group]) -> dict[str, int]:
    sizes = dict.fromkeys(("system", "tools", "summary", "dialogue", "tool_rounds"), 0)
    sizes.update(system=setup.budget.system, tools=setup.budget.tools)
    for group in groups:
        if group.kind == "source":
            sizes[f"source:{mark_of(group.messages[0])['key']}"] = group.tokens
        else:
            sizes[_LAYERS.get(group.kind, group.kind)] += group.tokens
    return sizes


def _starts_as_before(setup: Setup, reading: Reading, memo: Memo) -> bool:
    return digest(setup.digest, *reading.digests[: memo.size]) == memo.digest


def _filler_tokens(setup: Setup, groups: list[Group]) -> int:
    """Room for the fillers that are needed now, and for two that a compaction may add."""
    if not (setup.rules.alternate or setup.rules.call_follows_user):
        return _FILLER_TOKENS if setup.rules.strict else 0
    recent, tokens = [], 0
    for group in reversed(groups):  # Only what could fit can need a filler.
        if (tokens := tokens + group.tokens + _FILLER_TOKENS) > setup.budget.ceiling:
            break
        recent.append(group)
    plain = flatten(reversed(recent))
    return _FILLER_TOKENS * (len(list(with_fillers(plain, setup.rules))) - len(plain) + 2)


def _unsigned(setup: Setup, groups: list[Group], signed: list[BaseMessage]) -> list[Group]:
    """Removes the thinking that follows the first change to `signed`, the list it was signed in."""
    expected = (message for message in signed if kind_of(message) != "filler")
    result, changed = [], False
    for group in groups:
        bare = []
        for message in group.messages:
            changed = changed or ((old := next(expected, None)) is not message and old != message)
            bare.append(without_thinking(message) if changed else message)
        result.append(group if tuple(bare) == group.messages else setup.reader.group(bare))
    return result


def _does_not_fit(setup: Setup, groups: list[Group], room: int) -> BudgetExceeded:
    parts = {name: tokens for name, tokens in layers(setup, groups).items() if tokens}
    listed = ", ".join(f"{name} {tokens:,}" for name, tokens in parts.items())
    available = max(setup.budget.fixed + room, 0)
    return BudgetExceeded(
        f"The prompt needs at least {sum(parts.values()):,} tokens ({listed}), and after the "
        f"safety margin {available:,} of {setup.budget.ceiling:,} are available. "
        "Shorten the system prompt, bind fewer tools, or raise max_input_tokens.",
        parts,
    )
