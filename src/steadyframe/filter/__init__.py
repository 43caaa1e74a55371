"""Frames pushed in, steady frames out. `deflicker.py` is the way in, and `shot.py` runs the two stages."""
