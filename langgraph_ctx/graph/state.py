"""A state whose checkpoints store changes, not copies."""

from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.graph.message import _messages_delta_reducer


def _merged(old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
    return {**old, **(new or {})}


class ContextState(TypedDict):
    """Stands in for `MessagesState`. It also declares the memo, which `ContextNode.view` reads."""

    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]
    # With a reducer, so that parallel subgraphs can each return theirs.
    context_memo: NotRequired[Annotated[dict[str, Any], _merged]]
