"""Flicker and fidelity. Every flicker measure rewards fading, so none is reported without fidelity beside it."""
