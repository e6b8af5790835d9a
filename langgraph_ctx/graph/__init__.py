"""The node, the state and the recall tool: where the core meets a running graph."""
