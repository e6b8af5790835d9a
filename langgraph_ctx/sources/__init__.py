"""Layers of the prompt that do not come from its history."""
