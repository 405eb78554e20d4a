"""Streams a lowered model to disk."""
