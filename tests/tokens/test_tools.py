import pytest
from google.genai import types
from langchain_core.tools import tool
from pydantic import BaseModel

from langgraph_ctx.tokens.tools import as_typescript, tool_schemas

PARAMETERS = {"type": "object", "properties": {"crate": {"type": "string"}}, "required": ["crate"]}
NAMED = {"name": "weigh", "description": "Weigh a crate."}


def weigh(crate: str) -> str:
    """Weigh a crate."""


def render(parameters):
    return as_typescript(tool_schemas([{**NAMED, "parameters": parameters}]))


@pytest.mark.parametrize(
    "definition",
    [
        weigh,
        tool(weigh),
        {"type": "function", "function": {**NAMED, "parameters": PARAMETERS}},
        {"type": "function", **NAMED, "parameters": PARAMETERS},
        {**NAMED, "input_schema": PARAMETERS, "cache_control": {"type": "ephemeral"}},
        {"function_declarations": [{**NAMED, "parameters": PARAMETERS}]},
        {"toolSpec": {**NAMED, "inputSchema": {"json": PARAMETERS}}},
        {"title": "weigh", "description": "Weigh a crate.", **PARAMETERS},
        types.Tool(function_declarations=[{**NAMED, "parameters": PARAMETERS}]),
    ],
)
def test_every_format_gives_the_same_function(definition):
    assert as_typescript(tool_schemas([definition])) == (
        "namespace functions {\n\n// Weigh a crate.\n"
        "type weigh = (_: {\ncrate: string,\n}) => any;\n\n} // namespace functions"
    )


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "web_search"},
        {"type": "web_search_20250305", "name": "web_search"},
        {"google_search": {}},
    ],
)
def test_server_tools_pass_through(definition):
    assert tool_schemas([definition]) == [definition]


def test_members_show_their_types_and_defaults():
    members = {
        "unit": {"enum": ["kg", "lb"], "default": "kg"},
        "docks": {"type": "array", "items": {"type": "integer"}, "description": "Where to look"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "anything": True,
    }
    assert (
        'unit?: "kg" | "lb", // default: kg\n// Where to look\ndocks?: number[],\n'
        "note?: string | null,\nanything?: any,\n"
    ) in render({"properties": members})


def test_a_recursive_definition_is_inlined_once():
    class Crate(BaseModel):
        label: str
        contents: list["Crate"]

    assert render(Crate.model_json_schema()).count("label: string") == 1
    assert "label: string" in as_typescript(tool_schemas([Crate]))


def test_definitions_that_double_at_each_level_stay_bounded():
    def pair(level):
        return {"properties": {side: {"$ref": f"#/$defs/{level + 1}"} for side in "ab"}}

    assert len(render({**pair(0), "$defs": {str(n): pair(n) for n in range(60)}})) < 100_000


def test_one_tool_in_place_of_a_list_is_refused():
    with pytest.raises(TypeError, match="list of tools"):
        tool_schemas(NAMED)
