"""The demo, and the experiments of both papers."""
