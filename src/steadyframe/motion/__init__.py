"""Draw a small motion, warp by it, and estimate the motion in real footage."""
