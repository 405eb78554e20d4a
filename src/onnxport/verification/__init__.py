"""Runs a source model in its own framework and its conversion in a runtime, and compares them."""
