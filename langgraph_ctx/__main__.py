"""`python -m langgraph_ctx` is `langgraph-ctx`."""

from langgraph_ctx.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
