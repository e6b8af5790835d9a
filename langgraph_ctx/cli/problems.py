"""How a command fails: with one line, which holds no password."""

import re
import sys
from collections.abc import Iterable

from langgraph_ctx.cli.text import one_line

_ADDRESS = re.compile(r"(?is)://|:.*@|password\s*=")
_LONGEST = 600


class Problem(Exception):
    """Something that the user can mend. The text names the place and the cause."""

    status = 1


class UsageProblem(Problem):
    status = 2


def complain(text: str) -> None:
    line = one_line(text)
    cut = line if len(line) <= _LONGEST else line[:_LONGEST] + "..."
    print(f"langgraph-ctx: {cut}", file=sys.stderr)


def without_addresses(text: str, arguments: Iterable[str]) -> str:
    """A database URL may have been typed in any position, and be quoted back from there."""
    for argument in arguments:
        value = re.sub(r"^--[\w-]+=", "", argument)
        if _ADDRESS.search(value):
            text = text.replace(value, "[URL]").replace(repr(value)[1:-1], "[URL]")
    return text


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
