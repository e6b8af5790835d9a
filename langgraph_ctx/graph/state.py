"""A state whose checkpoints store changes, not copies."""

from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.graph.message import _messages_delta_reducer


class ContextState(TypedDict):
    """Stands in for `MessagesState`. It also declares the memo, which `ContextNode.view` reads."""

    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]
    context_memo: NotRequired[dict[str, Any]]
