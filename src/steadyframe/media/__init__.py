"""Videos, stills and colour, in and out. Pictures here are float32 (H, W, C) arrays, RGB, upright."""
