"""Replaces passwords, keys, tokens and card numbers in text, and spares ordinary identifiers.

Every pattern starts at a literal or at the start of a run and repeats possessively or a bounded
number of times, which keeps the time linear on any input.
"""

import bisect
import functools
import json
import re
from collections.abc import Iterator

MARK = "[secret]"

_MAX_PASSES = 4

Span = tuple[int, int]

_KEY_FORMATS = (
    ("sk-", r"(?=[\w-]{0,64}\d)(?=[\w-]{0,64}?[A-Za-z0-9]{12})[\w-]{16,}+"),
    *((prefix, r"(?:live|test)_\w{10,}+") for prefix in ("sk_", "rk_")),
    ("whsec_", r"[\w+/=]{20,}+"),
    ("gh", r"[pousr]_[A-Za-z0-9]{20,}+"),
    ("github_pat_", r"\w{20,}+"),
    *((prefix, r"[\w-]{20,}+") for prefix in ("glpat-", "GOCSPX-", "ya29.", "tvly-")),
    ("xox", r"[abeprs]-[\w-]{10,}+"),
    ("xapp-", r"\d-[\w-]{10,}+"),
    *((prefix, r"[A-Z0-9]{16}\b") for prefix in ("AKIA", "ASIA")),
    ("AIza", r"[\w-]{30,}+"),
    *((prefix, r"[A-Za-z0-9]{30,}+") for prefix in ("hf_", "gsk_", "npm_", "xai-")),
    ("pypi-", r"AgE[\w-]{30,}+"),
    ("lsv2_", r"(?:pt|sk)_\w{20,}+"),
    ("SG.", r"[\w-]{16,64}\.[\w-]{16,}+"),
    ("eyJ", r"(?<!-eyJ)[\w-]{8,}+\.[\w-]{2,}+(?:\.[\w-]++){0,3}"),
)

_PASSWORD_NAME = r"pass(?:word|wd|phrase|code)|pwd|(?<![a-z])(?:pin|cvv|cvc)|(?<=[a-z]_)pass"
_KEY_NAME = r"secret|token|(?:api|access|secret|private|account|license|signing)[ _-]?key"
_NAME_HINTS = ("pass", "pwd", "pin", "cvv", "cvc", "secret", "token", "key")
# Cursors and the vocabulary of tokenizers: the next call needs them, and they open nothing.
_HARMLESS = r"(?:page|next|continuation|pagination|cursor|sync|[be]os|pad|unk|sep|mask)[_ -]?\Z"
_BARE = r"""(?:[^\s"'`\\]|\\u[0-9a-fA-F]{4}|\\/)"""
_VALUE = (
    r"""(?P<quote>\\{0,7}["'`])(?![,:)\]} ])"""
    r"(?P<quoted>(?:(?!(?P=quote))(?:\\\\(?=\\)(?P=quote)|\\.|[^\\\n]))++)(?P=quote)"
    rf"|(?P<bare>{_BARE}{{1,128}}+)"
)
_ASSIGNED = (
    r"""(?P<closing>\\{0,7}["'])?[\]*]{0,2}[ \t]{0,8}"""
    r"(?P<sign>=>|:=|=(?!=)|:|>(?=[^<\n]{1,128}</))\*{0,2}[ \t]{0,8}"
)
_SAID = (
    r"(?P<said>(?: (?:for|to|of|on)(?: [\w@.'-]{1,40}){1,4}?)?"
    r"(?: is| was|'s| (?:changed |reset |set )?to)(?: now| still)?:? {1,4})"
)
# Words that say something about a password, or give its type.
_STATES = (
    r"\w{3,}(?:ed|ing)|(?:in)?(?:correct|valid|secure)|wrong|right|weak|strong|long|short|safe|fine"
    r"|good|bad|ok(?:ay)?|lost|gone|old|new|empty|blank|reset|set|stolen|broken|forgotten|unknown"
    r"|not|optional|str|string|bytes|int|bool|text|any"
)
_ISSUERS = (
    r"4\d{15}|4\d{18}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|(?:6011|65\d\d|64[4-9]\d|62\d\d)\d{12}"
    r"|35(?:2[89]|[3-8]\d)\d{12}|3(?:0[0-5]|[68]\d)\d{11}"
)
_NOT_A_CARD = (
    r"(?:order|tracking|invoice|shipment|serial|imei|iccid|reference|ticket|timestamp|(?<![a-z])id)"
    r"s?(?:[ _-]?(?:number|no|id|code))?(?: is)?[\W_]{0,8}$"
)


def redact_secrets(text: str) -> str:
    """`text` with each secret replaced by `[secret]`. JSON stays valid JSON."""
    # A mark changes the context of its neighbours, which can show one of them to be a secret.
    for _ in range(_MAX_PASSES):
        if not (spans := _secret_spans(text)):
            break
        text = _redact_json(text, spans) if _is_json(text) else _replace(text, spans)
    return text


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _secret_spans(text: str) -> list[Span]:
    # Lowering only ASCII keeps every offset.
    lowered = text.encode("ascii", "replace").decode().lower()
    finders = _known_keys, _private_keys, _url_passwords, _headers, _named_values, _card_numbers
    merged: list[Span] = []
    for start, end in sorted(span for find in finders for span in find(text, lowered)):
        if merged and start <= merged[-1][1]:
            earlier = merged.pop()
            start, end = earlier[0], max(end, earlier[1])
        merged.append((start, end))
    return merged


def _replace(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end in spans:
        # A number after a quoted key gets the key's quotes, for JSON within other text.
        key = _compiled(r'(\\*")\s*:\s*$').search(text, max(0, start - 16), start)
        quote = key[1] if key and text[start:end].isdigit() else ""
        parts += [text[done:start], quote, MARK, quote]
        done = end
    return "".join([*parts, text[done:]])


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _redact_json(text: str, spans: list[Span]) -> str:
    """Redact within strings and numbers only, so that the structure and its layout stay."""
    starts, ends = zip(*spans, strict=True)

    def redact(token: re.Match[str]) -> str:
        start, end = token.span()
        inside = spans[bisect.bisect_right(ends, start) : bisect.bisect_left(starts, end)]
        if not inside:
            return token[0]
        if token[0].startswith('"'):
            last = end - start - 1
            clipped = [(max(a - start, 1), min(b - start, last)) for a, b in inside]
            if _is_json(redacted := _replace(token[0], [(a, b) for a, b in clipped if a < b])):
                return redacted
        return f'"{MARK}"'

    return _compiled(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+').sub(redact, text)


def _known_keys(text: str, lowered: str) -> Iterator[Span]:
    for prefix, rest in _KEY_FORMATS:
        if prefix in text:
            start = re.escape(prefix)
            pattern = rf"{start}(?:(?<!\w{start})|(?<=\\[nrt]{start})){rest}"
            yield from (match.span() for match in _compiled(pattern).finditer(text))


def _private_keys(text: str, lowered: str) -> Iterator[Span]:
    if "PRIVATE KEY" in text:
        # A key whose end was clipped off runs as far as its lines of base64 do.
        label = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        whole = rf"(?:[^\"'-]|-(?!----)){{0,16384}}+-----END {label}"
        clipped = r"(?:(?:\s|\\{1,4}[nr])++[A-Za-z0-9+/=]{16,}+)++"
        pattern = rf"-----BEGIN {label}(?:{whole}|{clipped})"
        yield from (match.span() for match in _compiled(pattern).finditer(text))


def _url_passwords(text: str, lowered: str) -> Iterator[Span]:
    if "://" in text:
        pattern = r"""://[^\s:/"'\\\[]{0,256}+:([^\s/"'\\]{1,256})@(?=[\w\[])"""
        for match in _compiled(pattern).finditer(text):
            if not _is_placeholder(match[1]):
                yield match.span(1)


def _headers(text: str, lowered: str) -> Iterator[Span]:
    schemes = (
        r"bearer +([\w.~+/-]{8,}+=*+)",
        r"""authorization[\\"':= ]{1,8}(?:basic|token|bearer) +([\w.~+/-]{8,}+=*+)""",
    )
    for scheme in schemes:
        for match in _compiled(scheme).finditer(lowered):
            value = text[match.start(1) : match.end(1)].rstrip(".")
            mixed = (
                len(value) >= 12 and sum(c.isupper() for c in value[:64]) > 2 and "_" not in value
            )
            if mixed or _is_random(value):
                yield match.start(1), match.start(1) + len(value)


def _named_values(text: str, lowered: str) -> Iterator[Span]:
    """Values that follow a telling name, as in `password=...` and "my API key is ..."."""
    names = _compiled(rf"(?:(?P<password>{_PASSWORD_NAME})|{_KEY_NAME})$")
    values = _compiled(rf"(?i:{_ASSIGNED}|{_SAID}| )(?:{_VALUE})")
    for hint in _NAME_HINTS:
        tail, done = "(?:word|wd|phrase|code)?" if hint == "pass" else "", 0
        for word in _compiled(rf"{hint}{tail}(?=[ \t\\\"'\]*:=>])").finditer(lowered):
            if word.start() < done or text.startswith(MARK, word.start() - 1):
                continue
            before = max(0, word.start() - 16)
            name = names.search(lowered, before, word.end())
            value = name and values.match(text, word.end())
            if not name or not value or _compiled(_HARMLESS).search(lowered, before, name.start()):
                continue
            if span := _secret_value(name, value):
                start, done = span
                rest = _compiled(f"{_BARE}++").match(text, done) if done == value.end() else None
                done = rest.end() if rest else done
                yield start, done


def _secret_value(name: re.Match[str], match: re.Match[str]) -> Span | None:
    quoted = match["quoted"] is not None
    start = match.start("quoted" if quoted else "bare")
    value = match["quoted"] or match["bare"]
    lead = name.string[max(0, name.start() - 16) : name.start()]
    if value.startswith(MARK):
        return None
    if not quoted:
        value = _compiled(r"&\w+=|;\w+=|,$|[,;]\w+[:=]|</").split(value)[0].rstrip(".,;:)]}>")
    if not value or _is_placeholder(value):
        return None
    if name[0] in ("pin", "cvv", "cvc"):
        secret = bool(_compiled(r"\d{3,8}" if name[0] != "pin" else r"\d{4,8}").fullmatch(value))
    elif not (match["sign"] or match["said"]):
        secret = _is_random(value, 6 if name["password"] else 20) and not _is_code(value)
    elif not name["password"]:
        strong = name[0] != "token" or bool(
            _compiled(r"(?:access|auth|api|refresh|session|bot)[_ -]?$").search(lead)
        )
        unspaced = " " not in match[0] and value.isalpha() and len(value) >= 20
        literal = (quoted or unspaced) and strong and len(value) >= 8 and " " not in value
        secret = literal or (_is_random(value, 6 if strong else 12) and not _is_code(value))
    elif name[0] in ("pwd", "pass") and value.startswith(("/", "~")):
        secret = False
    elif quoted:
        secret = True
    elif match["said"]:
        secret = _is_spoken_password(value, lead, match.string[match.end() - 1 : match.end() + 5])
    else:
        secret = _is_written_password(value, match)
    return (start, start + len(value)) if secret else None


def _is_spoken_password(value: str, lead: str, ending: str) -> bool:
    if not _compiled(r"[A-Z]?[a-z]+(?:[-'][a-z]+)?[!?]?").fullmatch(value):
        return len(value) >= 4 and not _is_code(value)
    # A plain word is a password only as the last word about one's own: "my password is swordfish".
    last = ending[0] in ".,;" or ending[1:2] in ("", "\n", '"', "\\") or ending[1:] == " and "
    return last and "my " in lead and not _compiled(_STATES).fullmatch(value.lower().rstrip("!?"))


def _is_written_password(value: str, match: re.Match[str]) -> bool:
    if _is_code(value):
        return False
    if not _compiled(r"[A-Za-z_]+").fullmatch(value):
        return len(value) >= 3
    # A plain word could be a variable or prose, unless it stands alone as in a settings file.
    following = match.string[match.end() : match.end() + 1]
    spaced = " =" in match[0]
    alone = following in ("", "\n", "\r", '"', "\\") or match["sign"] in ("=", ">")
    closed = match["bare"][len(value) :].startswith((",", ")", ":"))
    named = _compiled(rf"(?i)pass|pwd|^(?:{_STATES})$").search(value)
    return alone and not (spaced or closed or named or match["closing"])


def _is_placeholder(value: str) -> bool:
    pattern = (
        r"(?i)\[secret\]|none|null|nil|true|false|undefined|[*x.•]+|%s|%\(\w+\)s?|<[\w -]+>?"
        r"|\$?\{[^:]*|\$(?-i:[A-Z_]+)|your[_ -].*"
    )
    return bool(_compiled(pattern).fullmatch(value))


def _is_code(value: str) -> bool:
    return bool(
        _compiled(r"[A-Za-z_][\w.]*[(\[]|[(\[{]|[A-Za-z_]+(?:\.[A-Za-z_]\w*)+$").match(value)
    )


def _is_random(value: str, shortest: int = 8) -> bool:
    has_both = _compiled(r"\d").search(value) and _compiled(r"[A-Za-z]").search(value)
    return len(value) >= shortest and bool(has_both) and " " not in value


def _card_numbers(text: str, lowered: str) -> Iterator[Span]:
    pattern = r"[2-6]\d{3}(?:\d{10,15}|([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\w|[.-]\d)"
    done = -1
    for match in _compiled(pattern).finditer(text):
        digits = match[0].replace(match[1] or " ", "")
        lead = lowered[max(0, match.start() - 32) : match.start()]
        # Part of a longer identifier, or of a longer number written in groups of four.
        joined = _compiled(r"(?:(?<!\\)\w|\\[^nrt]|[#/]|\w[.-])\Z").search(lead) or (
            match[1] and match.start() > done + 1 and _compiled(r"\b\d{4} \Z").search(lead)
        )
        valid = _compiled(_ISSUERS).fullmatch(digits) and _passes_luhn(digits)
        if valid and not joined and not _compiled(_NOT_A_CARD).search(lead):
            done = match.end()
            yield match.span()


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
