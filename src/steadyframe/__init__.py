"""Measure the flicker of an image model, train it out, and run the result on video."""
