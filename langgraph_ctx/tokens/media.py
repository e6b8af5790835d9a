"""Prices images, audio, video and files by what they are, never by the length of their base64."""

import base64
import re
import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import xxhash

from langgraph_ctx.lru import Lru
from langgraph_ctx.tokens.models import Family


@dataclass(frozen=True)
class _Prices:
    image: int
    page: int
    audio_second: int


_PRICES: Mapping[Family, _Prices] = {
    "openai": _Prices(image=1105, page=1500, audio_second=10),
    "anthropic": _Prices(image=1600, page=2300, audio_second=32),
    "gemini": _Prices(image=1120, page=560, audio_second=32),
    "other": _Prices(image=1600, page=2300, audio_second=32),
}
_LOW_DETAIL_IMAGE = 85
_VIDEO_SECOND = 300
_ASSUMED_AUDIO_SECONDS = 60
_ASSUMED_VIDEO_SECONDS = 10
_MAX_INFLATED = 1 << 24

_KINDS = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "audio": "audio",
    "input_audio": "audio",
    "audio_url": "audio",
    "video": "video",
    "video_url": "video",
    "file": "file",
    "input_file": "file",
    "document": "file",
    "media": "file",
    "text-plain": "file",
}
# Where providers nest the payload; Bedrock's and Gemini's blocks have only that key and no type.
_NESTS = (*_KINDS, "source", "inline_data", "inlineData", "file_data", "fileData")
_PAYLOADS = ("base64", "data", "bytes", "file_data", "url", "image_url")
_TEXT_TYPES = r"text/|application/(?:.*\+)?(?:json|xml|x-yaml|yaml|javascript|x-python)"

_page_counts: Lru[int] = Lru(1024)


def is_media(block: Mapping[str, Any]) -> bool:
    if "type" in block:
        return isinstance(block["type"], str) and block["type"] in _KINDS
    return any(isinstance(block.get(key), Mapping) for key in _NESTS if key != "source")


def media_tokens(block: Mapping[str, Any], family: Family, count: Callable[[Any], int]) -> int:
    """The price of a media block. `count` prices the text or blocks that a document holds."""
    kind = _KINDS.get(block.get("type") or next((key for key in block if key in _KINDS), ""))
    fields = _flatten(block)
    payload = next((fields[k] for k in _PAYLOADS if isinstance(fields.get(k), str | bytes)), "")
    mime = str(fields.get("mime_type") or fields.get("media_type") or fields.get("mimeType") or "")
    if fields.get("text") or fields.get("content"):
        return count(fields.get("text") or fields["content"])
    if "text" in (fields.get("type"), fields.get("source_type")):
        return count(payload)
    if isinstance(payload, str) and payload.startswith("data:"):
        header, _, payload = payload.partition(",")
        mime = header.removeprefix("data:")
    elif isinstance(payload, str) and "://" in payload[:16]:
        payload = ""

    prices = _PRICES[family]
    if kind == "image" or mime.startswith("image/"):
        low = family == "openai" and fields.get("detail") == "low"
        return _LOW_DETAIL_IMAGE if low else prices.image
    if kind == "audio" or mime.startswith("audio/"):
        return round(prices.audio_second * (_wav_seconds(payload) or _ASSUMED_AUDIO_SECONDS))
    if kind == "video" or mime.startswith("video/"):
        return _VIDEO_SECOND * _ASSUMED_VIDEO_SECONDS
    if payload and (re.match(_TEXT_TYPES, mime) or fields.get("format") in ("txt", "md", "csv")):
        return count(_decode(payload).decode("utf-8", "replace") or payload)
    return prices.page * _pages(payload)


def _flatten(block: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(block)
    for key in (*_NESTS, "extras"):
        if isinstance(block.get(key), Mapping):
            fields.update(_flatten(block[key]))
    return fields


def _decode(payload: str | bytes) -> bytes:
    if isinstance(payload, bytes):
        return payload
    try:
        return base64.b64decode(payload + "==")
    except ValueError:
        return b""


def _wav_seconds(payload: str | bytes) -> float | None:
    header = _decode(payload[:64])
    if len(header) < 32 or header[8:16] != b"WAVEfmt ":
        return None
    size, bytes_per_second = struct.unpack_from("<4xI20xI", header)
    # A streamed file's header gives the largest size that it can hold.
    return min(size, len(payload)) / bytes_per_second if bytes_per_second else None


def _pages(payload: str | bytes) -> int:
    """A PDF's pages. Any other file, and one that is only referred to, counts as one."""
    if not _decode(payload[:16]).startswith(b"%PDF"):
        return 1
    raw = payload if isinstance(payload, bytes) else payload.encode("ascii", "ignore")
    key = xxhash.xxh3_128_intdigest(raw)
    if (pages := _page_counts.get(key)) is None:
        pages = max(1, _count_pages(_decode(payload)))
        _page_counts.put(key, pages)
    return pages


def _count_pages(pdf: bytes) -> int:
    parts, room = [pdf], _MAX_INFLATED
    # Since PDF 1.5 the page objects can sit in compressed object streams.
    for section in pdf.split(b"/ObjStm")[1:]:
        stream = section.partition(b"stream")[2].lstrip(b"\r\n")
        try:
            parts.append(zlib.decompressobj().decompress(stream, room))
        except zlib.error:
            continue
        if (room := room - len(parts[-1])) <= 0:
            break
    return sum(len(re.findall(rb"/Type\s*/Page\b", part)) for part in parts)
