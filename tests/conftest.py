import os

from tests.support.postgres import postgres_cluster, postgres_server, postgres_url
from tests.support.shared import SHARED

__all__ = ["postgres_cluster", "postgres_server", "postgres_url"]

if (SHARED / "tiktoken").is_dir():
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(SHARED / "tiktoken"))
