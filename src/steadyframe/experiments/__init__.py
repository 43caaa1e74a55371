"""Experiments that run end to end with no download."""
