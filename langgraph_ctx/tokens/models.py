"""What can be learned about a chat model without calling it."""

import functools
import importlib.util
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pydantic import BaseModel

Family = Literal["openai", "anthropic", "gemini", "other"]

_FAMILIES: tuple[tuple[Family, str, str], ...] = (
    ("anthropic", r"claude-", "langchain_anthropic"),
    ("gemini", r"gemini-", "langchain_google_genai"),
    ("openai", r"(?:chat)?gpt-(?!oss|j\b|neo|2\b)|o[1-9](?:-|$)|codex-", "langchain_openai"),
)
_NAME_SETTINGS = ("model", "model_name", "model_id", "deployment_name")
_OUTPUT_SETTINGS = (
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "max_tokens_to_sample",
    "max_new_tokens",
    "num_predict",
)
_HISTORY_SETTINGS = (
    "use_previous_response_id",
    "previous_response_id",
    "previous_interaction_id",
    "conversation",
)
_SNAPSHOT = r"(?:[-@]\d{4}-?\d\d-?\d\d|-00\d)?(?:-v\d+(?::\d+)?)?$"


@dataclass(frozen=True)
class ModelInfo:
    """A model's name and limits. A limit that is not known is `None`.

    `max_output` is the cap that the user set on replies, and `profile_output` the most that the
    model can write. `tools` are those bound to it, in its provider's format. `keeps_history` says
    that the server holds the conversation, so that editing the prompt does not shorten it.
    `forces_tool` says that `tool_choice` demands a call.
    """

    name: str
    family: Family = "other"
    window: int | None = None
    max_output: int | None = None
    profile_output: int | None = None
    tools: tuple[Any, ...] = field(default=(), hash=False)
    keeps_history: bool = False
    forces_tool: bool = False


def describe(model: Any) -> ModelInfo:
    """Describe a chat model, a bound or wrapped one, or a name such as `"openai:gpt-4.1"`."""
    if isinstance(model, str):
        if not model.strip():
            raise ValueError("model is an empty name; pass a chat model or a name like 'gpt-4.1'")
        return _from_settings([{"model": model.strip()}])
    if not hasattr(type(model), "invoke") and not hasattr(model, "profile"):
        raise TypeError(f"model must be a chat model or its name, not {type(model).__name__}")
    return _unwrap(model, [])


def bare_name(name: str) -> str:
    """The name without the provider, gateway, region or fine-tuning labels around it."""
    return _identify(name)[1]


def _unwrap(model: Any, outer: list[Mapping[str, Any]]) -> ModelInfo:
    # Wrappers forward unknown attributes, and a configurable model builds a client to do so,
    # which needs an API key. Only an object's own fields are safe to read.
    own = dict(model) if isinstance(model, BaseModel) else getattr(model, "__dict__", {})
    if "_default_config" in own:
        queued = [
            {"tools": args[0], **kwargs} if method == "bind_tools" and args else kwargs
            for method, args, kwargs in reversed(own["_queued_declarative_operations"])
        ]
        return _from_settings([*outer, *queued, own["_default_config"]])
    if "bound" in own:
        return _unwrap(own["bound"], [*outer, own.get("kwargs") or {}])
    if "fallbacks" in own and "runnable" in own:
        first, *rest = (_unwrap(each, outer) for each in (own["runnable"], *own["fallbacks"]))
        # Every fallback is sent the same prompt.
        windows = [each.window for each in (first, *rest) if each.window]
        return replace(first, window=min(windows)) if first.window else first
    if "default" in own and ("fields" in own or "alternatives" in own):
        prepared, _ = model.prepare()
        return _unwrap(prepared, outer)
    if "first" in own and "last" in own:
        steps = [_unwrap(step, outer) for step in model.steps]
        return next((step for step in steps if step.name), steps[0])
    return _from_settings([*outer, own])


def _from_settings(layers: list[Mapping[str, Any]]) -> ModelInfo:
    """Read a model's settings, given with those that take precedence first."""
    *bindings, own = layers
    layers = [
        part
        for layer in layers
        for part in (layer.get("extra_body"), layer.get("model_kwargs"), layer)
        if isinstance(part, Mapping)
    ]
    name = _first(layers, _NAME_SETTINGS, str) or ""
    family, bare = _identify(name)
    # A profile belongs to the model that the client was built for, not to one bound over it.
    renamed = name != (_first([own], _NAME_SETTINGS, str) or "")
    profile = {} if renamed else own.get("profile") or {}
    if not profile.get("max_input_tokens"):
        profile = {**_listed_profile(family, bare), **{k: v for k, v in profile.items() if v}}
    profile_output = profile.get("max_output_tokens") or None
    max_output = _first(layers, _OUTPUT_SETTINGS, int)
    # ChatAnthropic fills in the profile's figure when the user gives none.
    if (
        "anthropic_api_key" in own
        and max_output == _listed_profile(family, bare).get("max_output_tokens")
        and not _first(bindings, _OUTPUT_SETTINGS, int)
    ):
        max_output = None
    tools = next((layer["tools"] for layer in layers if "tools" in layer), None)
    choice = _first(layers, ("tool_choice",), object)
    if isinstance(choice, Mapping):
        choice = choice.get("type")
    return ModelInfo(
        name=name,
        family=family,
        window=profile.get("max_input_tokens") or None,
        max_output=max_output if max_output and max_output > 0 else None,
        profile_output=profile_output,
        tools=tuple(tools or ()),
        keeps_history=bool(_first(layers, _HISTORY_SETTINGS, object)),
        forces_tool=choice not in (None, "auto", "none"),
    )


def _first(layers: Iterable[Mapping[str, Any]], keys: tuple[str, ...], kind: type) -> Any:
    values = (layer.get(key) for layer in layers for key in keys)
    return next((value for value in values if value and isinstance(value, kind)), None)


def _identify(name: str) -> tuple[Family, str]:
    name = name.lower()
    for family, prefix, _ in _FAMILIES:
        # Gateways write `databricks-claude-...`, but many an open model has `-gpt-` in its name.
        before = "[:/.]" if family == "openai" else "[:/._-]"
        if match := re.search(rf"(?:^|{before})(?={prefix})", name):
            return family, name[match.end() :].partition(":")[0]
    return "other", name


def _listed_profile(family: Family, bare: str) -> Mapping[str, Any]:
    profiles = _adapter_profiles(family)
    return profiles.get(bare) or profiles.get(re.sub(_SNAPSHOT, "", bare)) or {}


@functools.cache
def _adapter_profiles(family: Family) -> Mapping[str, Mapping[str, Any]]:
    package = next((package for each, _, package in _FAMILIES if each == family), None)
    spec = importlib.util.find_spec(package) if package else None
    if spec is None or spec.origin is None:
        return {}
    # Importing the adapter would import its provider's SDK, which takes seconds.
    path = Path(spec.origin).parent / "data" / "_profiles.py"
    loader = SourceFileLoader(f"{package}.data._profiles", str(path))
    table = ModuleType(loader.name)
    try:
        loader.exec_module(table)
    except (OSError, ImportError):
        return {}
    return getattr(table, "_PROFILES", {})
