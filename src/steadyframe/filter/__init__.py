"""Frames pushed in, steady frames out. `deflicker.py` is the way in, and `shot.py` picks a filter for each part."""
