"""What a running graph tells its nodes. All use of LangGraph's private config keys is here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import LastValue
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.store.base import BaseStore

from langgraph_ctx.compaction.memo import MEMO_KEY
from langgraph_ctx.steps import Steps
from langgraph_ctx.transcript.branch import Branch
from langgraph_ctx.transcript.keeper import Keeper
from langgraph_ctx.transcript.records import address
from langgraph_ctx.transcript.saver import keeper_of


@dataclass(frozen=True)
class Run:
    """Outside a graph, every part of it is absent."""

    settings: Mapping[str, Any]
    metadata: Mapping[str, Any]

    @classmethod
    def of(cls, config: RunnableConfig | None = None) -> "Run":
        ambient = var_child_runnable_config.get() or {}
        settings = {**ambient.get("configurable", {}), **(config or {}).get("configurable", {})}
        return cls(settings, (config or ambient).get("metadata") or {})

    @property
    def in_graph(self) -> bool:
        return "__pregel_read" in self.settings

    @property
    def thread_id(self) -> str | None:
        thread_id = self.settings.get("thread_id")
        return None if thread_id is None else str(thread_id)

    @property
    def node(self) -> str | None:
        return self.metadata.get("langgraph_node")

    @property
    def keeper(self) -> Keeper | None:
        return keeper_of(self.settings.get("__pregel_checkpointer"))

    @property
    def nested(self) -> bool:
        return "|" in self.settings.get("checkpoint_ns", "")

    @property
    def lasting_namespace(self) -> str | None:
        """This graph's, unless it is a subgraph whose state ends with its call."""
        namespace: str = self.settings.get("checkpoint_ns", "").rpartition("|")[0]
        return None if ":" in namespace else namespace

    @property
    def saves_each_step(self) -> bool:
        return self.settings.get("__pregel_durability") != "exit"

    @property
    def store(self) -> BaseStore | None:
        return getattr(self._runtime, "store", None)

    def user(self, key: str) -> object:
        context = getattr(self._runtime, "context", None)
        found = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
        return self.settings.get(key) if found is None else found

    def emit(self, event: object) -> None:
        if self._runtime is not None:
            self._runtime.stream_writer(event)

    def hide(self, message_ids: Iterable[str]) -> None:
        """Keeps messages out of stream_mode="messages", which shows all that a subgraph returns."""
        callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
        names = set(message_ids)
        for handler in getattr(callbacks, "handlers", ()):
            if isinstance(handler, StreamMessagesHandler):
                handler.seen.update(names)

    def state(self) -> dict[str, Any]:
        """The whole state, whatever part of it the node was given. Unset keys are None."""
        keys = [key for key in self._channels if not key.startswith(("__", "branch:", "join:"))]
        return dict.fromkeys(keys) | self.settings["__pregel_read"](keys, False) if keys else {}

    def has_reducer(self, key: str) -> bool:
        return not isinstance(self._channels.get(key), LastValue)

    def transcript(self, keeper: Keeper, key: str, state: Mapping[str, Any]) -> Steps[Branch]:
        """All of the thread up to this moment, from the outermost graph's point of view."""
        if self.saves_each_step:
            checkpoint_id = self.settings.get("checkpoint_map", {}).get("")
        else:  # Only the checkpoint that the run started from exists.
            checkpoint_id = self.metadata.get("checkpoint_id")
        saved = address(self.thread_id or "", "", checkpoint_id)
        values = {key: state[key], MEMO_KEY: {key: {}} | (state.get(MEMO_KEY) or {})}
        wait = self.saves_each_step and keeper is self.keeper
        return keeper.live(saved, wait=wait, key=key, values=values)

    @property
    def _runtime(self) -> Any:
        return self.settings.get("__pregel_runtime")

    @property
    def _channels(self) -> Mapping[str, Any]:
        return self.settings["__pregel_read"].args[1] if self.in_graph else {}
