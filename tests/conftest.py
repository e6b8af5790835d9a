import functools
import os

import tiktoken

from tests.support.postgres import postgres_cluster, postgres_server, postgres_url
from tests.support.shared import SHARED, unavailable

__all__ = ["postgres_cluster", "postgres_server", "postgres_url"]

if (SHARED / "tiktoken").is_dir():
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(SHARED / "tiktoken"))

# These also hold with the offline estimate. The others judge prompts by exact counts.
NEED_NO_VOCABULARY = tuple(
    f"tests/{name}"
    for name in ("cli/", "tokens/", "transcript/", "test_docs", "test_package", "test_redaction")
)


@functools.cache
def has_vocabulary():
    try:
        return bool(tiktoken.get_encoding("o200k_base"))
    except OSError:
        return False


def pytest_runtest_setup(item):
    if not has_vocabulary() and not item.nodeid.startswith(NEED_NO_VOCABULARY):
        unavailable("tiktoken cannot download its vocabulary; set TIKTOKEN_CACHE_DIR to a copy")
