"""A small style network that flickers, and the demo that steadies it."""
