"""Tables and targets, and their Markdown form."""

import operator
from dataclasses import dataclass, field
from typing import Literal

Cell = str | float | None

_HOLDS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}


@dataclass(frozen=True)
class Table:
    """`columns` maps each heading to its format spec; a row has one cell for each."""

    title: str
    columns: dict[str, str]
    rows: list[list[Cell]]
    note: str = ""

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def markdown(self) -> str:
        specs = self.columns.values()
        lines = [
            list(self.columns),
            ["---:" if spec else "---" for spec in specs],
            *([show(*pair) for pair in zip(row, specs, strict=True)] for row in self.rows),
        ]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(filter(None, [f"## {self.title}", grid, self.note]))


@dataclass(frozen=True)
class Target:
    """A figure beside its bound. `measured` is `None` when this run could not take it."""

    name: str
    measured: float | None
    relation: Literal["at most", "under", "at least"]
    bound: float
    spec: str = ".3f"

    @property
    def met(self) -> bool | None:
        return None if self.measured is None else _HOLDS[self.relation](self.measured, self.bound)


@dataclass(frozen=True)
class Results:
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def __add__(self, other: "Results") -> "Results":
        return Results(self.tables + other.tables, self.targets + other.targets)

    def markdown(self) -> str:
        verdicts = {True: "yes", False: "NO", None: "not measured"}
        rows: list[list[Cell]] = [
            [t.name, show(t.measured, t.spec), f"{t.relation} {t.bound:{t.spec}}", verdicts[t.met]]
            for t in self.targets
        ]
        targets = Table("Targets", dict.fromkeys(["Target", "Measured", "Bound", "Met"], ""), rows)
        return "\n\n".join(table.markdown() for table in [*self.tables, targets])


def show(cell: Cell, spec: str) -> str:
    return "n/a" if cell is None else format(cell, spec)
