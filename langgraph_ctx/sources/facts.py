"""Finds lasting facts about the user in their own words, by English patterns."""

import re
from collections.abc import Iterator

from langgraph_ctx.compaction.cues import sentences
from langgraph_ctx.compaction.relevance import STOPWORDS

_ATTRIBUTE = (
    r"(?:preferred|favou?rite|usual|default) \w+|(?:full |first |last )?name|e-?mail|phone number"
    r"|(?:home |shipping |billing )?address|time ?zone|language|birthday|company|employer|job"
    r"|plan|(?:account|customer|member(?:ship)?|loyalty) (?:id|number|tier)|\w+ size|pronouns"
)
_NOW = r"(?:now |also |really |still |usually |always |just )?"
# A pattern, and the topic under which a later statement replaces an earlier one.
_PATTERNS = (
    (rf"\bmy (?:new |current )?({_ATTRIBUTE})(?: address)? (?:is|are|has changed to) (?!to\b)", ""),
    (r"\b(?:please|you can|just) call me (?!at|on|back|when|if|later|tomorrow)", "name"),
    (rf"\bi(?:'ve| have)? {_NOW}(?:live in|moved to|am based in)\b|\bi'm based in\b", "home"),
    (rf"\bi {_NOW}work (?:at|for|as)\b", "work"),
    (rf"\bi(?: am|'m) {_NOW}(?:no longer |not )?(?:a )?(?:vegetarian|vegan|pescatarian)\b", "diet"),
    (rf"\bi(?: am|'m) {_NOW}(?:no longer |not )?allergic to (\w+)", "allergy to "),
    (rf"\b(?:i|we)(?: am|'m| are|'re) {_NOW}on the \w+ plan\b", "plan"),
    (rf"\bi {_NOW}(?:prefer|dislike|hate) (?!not\b)([^.,;!]+)", "preference on "),
    (r"\b(?:from now on|please always|please never),? ([^.,;!]+)", "preference on "),
)
_LONGEST = 240


def stated_facts(text: str) -> Iterator[tuple[str, str]]:
    """Topics, each with the sentence that states it."""
    for sentence in sentences(text[:4000]):
        if len(sentence) > _LONGEST or sentence.rstrip().endswith("?"):
            continue
        lowered = sentence.lower().replace("’", "'")
        for pattern, topic in _PATTERNS:
            for match in re.finditer(pattern, lowered):
                subject = match[1] if match.groups() else ""
                yield topic + (_subject(subject) if topic else subject), sentence.strip()


def _subject(phrase: str) -> str:
    """The last noun of the thing preferred, so that aisle seats replace window seats."""
    head = re.split(r" (?:over|rather|instead|because|when|than|and|but|from now on|now)\b", phrase)
    words = [word for word in re.findall(r"\w+", head[0]) if word not in STOPWORDS]
    return str(words[-1].removesuffix("s")) if words else ""
