"""Repeatable runs of analyses from a config, and reports of their results."""
