"""What each generation of models bills beyond the text itself, fitted to recorded bills."""

import re
from dataclasses import dataclass, replace

from langgraph_ctx.tokens.models import ModelInfo, bare_name


@dataclass(frozen=True)
class Tariff:
    """Text costs `ratio` times its count in `encoding`. The other figures are tokens for each."""

    encoding: str = "o200k_base"
    ratio: float = 1.0
    line_break: float = 0.0
    request: int = 3
    message: int = 4
    call: int = 0
    argument: int = 0
    lone_call: int = 0
    parallel_calls: int = 0
    tool: int = 0
    with_tools: int = 0
    with_tools_and_no_system: int = 0
    with_forced_tool: int = 0


_GPT_4O = Tariff(lone_call=5, parallel_calls=23, with_tools=5, with_tools_and_no_system=4)
_GPT_4 = replace(_GPT_4O, encoding="cl100k_base")
_O_SERIES = replace(_GPT_4O, request=2)
_GPT_5 = Tariff(request=2, lone_call=10, parallel_calls=29, with_tools=90)

# Claude's tokenizer is not public. Plain prose is close to o200k, while lists and code, which
# break lines often, cost more. Each argument of a call is wrapped in tags of its own.
_CLAUDE_4 = Tariff(
    ratio=1.05, line_break=1.2, request=5, message=2, call=44, argument=14, tool=8, with_tools=305
)
_CLAUDE_4_5 = replace(_CLAUDE_4, with_tools=495, with_forced_tool=95)
_CLAUDE_4_7 = replace(_CLAUDE_4_5, ratio=1.36, with_tools=680)
_CLAUDE_4_8 = replace(_CLAUDE_4_7, with_tools=290)
_CLAUDES = (((4, 8), _CLAUDE_4_8), ((4, 7), _CLAUDE_4_7), ((4, 5), _CLAUDE_4_5))

_GEMINI = Tariff(ratio=1.05, line_break=0.5, request=0, message=1, call=5)
# No bills stand behind these: they allow for a smaller vocabulary and a chat template's tags.
_OTHER = Tariff(ratio=1.1, message=5, call=20, with_tools=100)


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
        if match is None:
            return _CLAUDE_4_8
        version = (int(match[1]), int(match[2] or 0))
        return next((tariff for since, tariff in _CLAUDES if version >= since), _CLAUDE_4)
    return _GEMINI if info.family == "gemini" else _OTHER
