"""The calls that are only passed on. The base class shadows `__getattr__`, so each is named."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol


class ForwardingSaver(BaseCheckpointSaver[Any]):
    inner: BaseCheckpointSaver[Any]

    def __getattr__(self, name: str) -> Any:
        """Such as `setup`."""
        if name == "inner" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    @property
    def serde(self) -> SerializerProtocol:
        return self.inner.serde

    @serde.setter
    def serde(self, serde: SerializerProtocol) -> None:
        self.inner.serde = serde

    @property
    def config_specs(self) -> list[Any]:
        return self.inner.config_specs

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.inner.get_next_version(current, channel)

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return self.inner.get_transcript(config=config, ref=ref)

    async def aget_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return await self.inner.aget_transcript(config=config, ref=ref)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return self.inner.get_delta_channel_history(config=config, channels=channels)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Any:
        return await self.inner.aget_delta_channel_history(config=config, channels=channels)


class ForwardsRunDeletion(ForwardingSaver):
    """Apart, since tools tell from a saver's type what it can do."""

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self.inner.delete_for_runs(run_ids)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self.inner.adelete_for_runs(run_ids)
