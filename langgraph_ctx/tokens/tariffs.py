"""What each generation of models bills beyond the text itself, fitted to recorded bills."""

import re
from dataclasses import dataclass, replace

from langgraph_ctx.tokens.models import ModelInfo, bare_name


@dataclass(frozen=True)
class Tariff:
    """All figures are tokens, except `ratio`: the model's tokens for one of `encoding`."""

    encoding: str = "o200k_base"
    ratio: float = 1.0
    request: int = 3
    message: int = 4
    call: int = 0
    lone_call: int = 0
    parallel_calls: int = 0
    tools: int = 0
    tools_without_system: int = 0
    tool: int = 0


_GPT_4O = Tariff(lone_call=5, parallel_calls=23, tools=5, tools_without_system=4)
_GPT_4 = replace(_GPT_4O, encoding="cl100k_base")
_O_SERIES = replace(_GPT_4O, request=2)
_GPT_5 = replace(_O_SERIES, lone_call=10, parallel_calls=29, tools=90, tools_without_system=0)
_CLAUDE_4 = Tariff(ratio=1.14, request=5, message=2, call=50, tools=310)
_CLAUDE_4_5 = replace(_CLAUDE_4, tools=495)
_CLAUDE_4_7 = replace(_CLAUDE_4, ratio=1.41, tools=480)
_GEMINI = Tariff(ratio=1.08, request=0, message=1, call=5)
_OTHER = Tariff(ratio=1.1, message=5, call=20, tools=100)


def tariff_for(info: ModelInfo) -> Tariff:
    """A model that is newer than the table is priced as the newest of its family."""
    name = bare_name(info.name)
    if info.family == "openai":
        if re.match(r"gpt-(?:3|4(?:-|$))", name):
            return _GPT_4
        if re.match(r"(?:chat)?gpt-4", name):
            return _GPT_4O
        return _O_SERIES if name.startswith("o") else _GPT_5
    if info.family == "anthropic":
        match = re.search(r"-(\d\d?)(?:[-.](\d\d?))?(?!\d)", name)
        version = (int(match[1]), int(match[2] or 0)) if match else None
        if version is None or version >= (4, 7):
            return _CLAUDE_4_7
        return _CLAUDE_4_5 if version >= (4, 5) else _CLAUDE_4
    return _GEMINI if info.family == "gemini" else _OTHER
