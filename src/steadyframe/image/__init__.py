"""Work on single pictures and on pairs: warps, flow, bands and cuts."""
