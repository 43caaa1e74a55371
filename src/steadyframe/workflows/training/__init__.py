"""The parts of `stabilize`."""
