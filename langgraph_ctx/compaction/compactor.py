"""One compaction: the strategies choose what leaves, and the summary takes it in."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from langgraph_ctx.compaction.accounting import check_spending
from langgraph_ctx.compaction.background import HEAD_START, Job, job_key
from langgraph_ctx.compaction.draft import SUMMARY_FLOOR, Draft, Limits
from langgraph_ctx.compaction.groups import HISTORY, Group, flatten, latest_request, tokens_of
from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.compaction.notes import Notes
from langgraph_ctx.compaction.passages import Passage, passages_leaving
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.compaction.summarizer import Summarized
from langgraph_ctx.compaction.summary import PROSE_SHARE, fitted, noted, summary_message
from langgraph_ctx.steps import Steps

_WORTHWHILE = 0.1  # Losing the cached prefix must free at least this share of the room.
_BACKLOG_CHARACTERS = 400_000
_COSTLY_REQUEST = 0.1


@dataclass(frozen=True)
class Compaction:
    groups: list[Group]
    passages: list[Passage] = field(default_factory=list)
    summarized: Summarized = field(default_factory=lambda: Summarized(""))
    summary_full: bool = False
    dropped: frozenset[str | None] = frozenset()


def summary_cap(setup: Setup, room: int) -> int:
    """Two ninths of the room, or up to a third where that is small."""
    share = min(room // 3, max(room * 2 // 9, 1000))
    return max(min(setup.policy.max_summary_tokens, share), SUMMARY_FLOOR)


class Compactor:
    def __init__(
        self, setup: Setup, groups: list[Group], room: int, memo: Memo, pinned: Collection[str]
    ) -> None:
        self._setup, self._groups, self._memo = setup, groups, memo
        self._tokens = tokens_of(groups)
        fixed = [group for group in groups if group.kind not in HISTORY]
        self._summary = next((g.messages[0] for g in fixed if g.kind == "summary"), None)
        request = latest_request(groups)
        # The shares apply to the room that is left after what can never leave.
        self._floor = sum(group.tokens for group in fixed if group.kind != "summary")
        cap = summary_cap(setup, room - self._floor)
        self._floor += request.tokens if request else 0
        policy, free = setup.policy, room - self._floor
        self._target = self._floor + int(free * policy.compact_to)
        trigger = self._floor + int(free * policy.compact_at)
        self._cap = cap
        cap = min(cap, max(free // 2, SUMMARY_FLOOR))
        self._limits = Limits(
            room, trigger, cap, policy.keep_turns, lambda m: m.id in pinned or policy.pin(m)
        )

    def run(self, originals: list[Group], *, force: bool) -> Steps[Compaction | None]:
        """Compacts if that is due. `originals` are the groups before anything was clipped."""
        target = 0 if force else self._due_target()
        if target is None:
            self._start_early()
            return None
        draft = self._draft(target)
        job: Job | None = self._setup.jobs.pop(job_key(self._groups))
        after = self._apply_strategies(draft, 0 if force else (self._limits.trigger - target) // 2)
        whole = {group.id: group for group in originals}
        staying = set(after)
        before = [g if g in staying else whole.get(g.id, g) for g in self._groups]
        passages = passages_leaving(before, after, self._setup.redact)
        notes = Notes.of(self._summary) if self._summary else Notes()
        unchanged = len(staying) == len(self._groups) and staying.issuperset(self._groups)
        if unchanged and self._tokens <= self._limits.room and not (force and notes.backlog):
            return None
        after = [group for group in after if group.kind != "summary"]
        if self._limits.room < tokens_of(after) or (unchanged and not self._summary):
            return Compaction(after)  # It cannot fit, so no summary is worth paying for.
        summarized = yield from self._summarize(notes, passages, after, job)
        notes = noted(notes, passages, self._setup.parameters, self._cap)
        return self._with_summary(notes, passages, summarized, before, after)

    def _due_target(self) -> int | None:
        limits = self._limits
        if self._tokens > limits.room:
            return self._target
        if self._tokens > limits.trigger:
            movable = tokens_of(self._draft(0).movable)
            if movable >= _WORTHWHILE * (limits.room - self._floor):
                return self._target
        timers = (getattr(strategy, "due", None) for strategy in self._setup.policy.strategies)
        if any(due(self._draft(limits.trigger)) for due in timers if due):
            return limits.trigger
        return None

    def _draft(self, target: int) -> Draft:
        return Draft(self._groups, self._limits, target, self._setup.reader, self._setup.cutter)

    def _apply_strategies(self, draft: Draft, leeway: int) -> list[Group]:
        """What a strategy has shortened may overshoot by `leeway`, or it would go at once."""
        whole = set(draft.groups)
        for strategy in self._setup.policy.strategies:
            strategy.compact(draft)
        shortened = sum(group.tokens for group in draft.groups if group not in whole)
        for group in draft.movable:
            if draft.excess <= min(shortened, leeway):
                break
            draft.drop(group)
        return draft.result()

    def _summarize(
        self, notes: Notes, passages: list[Passage], after: list[Group], job: Job | None
    ) -> Steps[Summarized]:
        summarizer = self._setup.summarizer
        if summarizer is None:
            return Summarized(notes.prose, missed=list(notes.backlog))
        if job and (rest := job.rest_of(passages)) is not None:
            self._check_spending(after, [])
            early = yield from job.result()
            return replace(early, missed=early.missed + _texts(rest))
        texts = [*notes.backlog, *_texts(passages)]
        self._check_spending(after, texts)
        result = yield from summarizer.fold(notes.prose, texts, int(self._cap * PROSE_SHARE))
        if job and job.future.done():
            result.tokens += job.future.result().tokens
        return result

    def _check_spending(self, prompt: list[Group], texts: list[tuple[str, str]]) -> None:
        setup = self._setup
        if setup.max_thread_tokens is not None:
            tokens = setup.budget.fixed + tokens_of(prompt) + 2 * self._cap
            tokens += sum(setup.counter.text(text) for _, text in texts)
            check_spending(setup, self._memo, tokens)

    def _with_summary(
        self,
        notes: Notes,
        passages: list[Passage],
        summarized: Summarized,
        before: list[Group],
        after: list[Group],
    ) -> Compaction:
        setup = self._setup
        backlog, size = [], 0
        for name, text in reversed(summarized.missed):
            if (size := size + len(text)) <= _BACKLOG_CHARACTERS:
                backlog.append((name, text))
        notes = replace(
            notes,
            prose=summarized.prose,
            backlog=tuple(reversed(backlog)),
            recall=setup.cutter.recall,
        )
        free = self._limits.room - tokens_of(after)
        tokens = min(self._limits.summary, free) - 8  # Less the message's own overhead.
        notes = fitted(notes, after, tokens, self._cap, setup.counter)
        at = next((at for at, g in enumerate(after) if g.kind not in ("system", "source")), 0)
        task = after[at] if after and self._stays_first(after[at], after) else None
        summary = setup.reader.group([summary_message(notes, self._summary, before, after, task)])
        at += task is not None
        groups = [*after[:at], summary, *after[at:]]
        dropped = frozenset(m.id for m in flatten(before)) - {m.id for m in flatten(groups)}
        return Compaction(groups, passages, summarized, summary.tokens >= 0.9 * tokens, dropped)

    def _stays_first(self, group: Group, after: list[Group]) -> bool:
        """A long request stays ahead of the summary of the work on it, and so stays cached."""
        costly = group.tokens >= _COSTLY_REQUEST * self._limits.room
        return costly and group is latest_request(after) and group is not after[-1]

    def _start_early(self) -> None:
        setup, limits = self._setup, self._limits
        if not setup.policy.background or setup.summarizer is None:
            return
        early = self._floor + HEAD_START * (limits.trigger - self._floor)
        key = job_key(self._groups)
        if self._tokens < early or setup.jobs.get(key):
            return
        draft = self._draft(self._target - (limits.trigger - self._tokens))
        after = self._apply_strategies(draft, (limits.trigger - self._target) // 2)
        notes = Notes.of(self._summary) if self._summary else Notes()
        passages = passages_leaving(self._groups, after, setup.redact)
        texts = [*notes.backlog, *_texts(passages)]
        cap = setup.max_thread_tokens
        if passages and (cap is None or self._memo.spent + 3 * limits.room <= cap):
            work = setup.summarizer.fold(notes.prose, texts, int(self._cap * PROSE_SHARE))
            setup.jobs.put(key, Job.start(passages, work))


def _texts(passages: list[Passage]) -> list[tuple[str, str]]:
    return [(passage.id, str(passage)) for passage in passages]
