"""Makes a prompt fit. Start with `loop.py`. Nothing here knows LangGraph."""
