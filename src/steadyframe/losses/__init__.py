"""The paper's loss, which needs torch alone, and the one that `stabilize` uses by default."""
