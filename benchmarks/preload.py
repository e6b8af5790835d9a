"""What every worker starts with: the contenders' modules and the vocabulary, but no counts."""

import gc

import benchmarks.contenders  # noqa: F401
from benchmarks.checker import tokenize

tokenize("")
# Or each full collection in a worker would bill its job for the peers' modules.
gc.freeze()
