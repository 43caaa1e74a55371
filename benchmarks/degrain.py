"""MVTools Degrain with the source's vectors, for filter.py. It runs in a Python that has VapourSynth:

    pip install numpy vapoursynth==81 vapoursynth-mvutensils==9

Arguments: the source, the processed clip and the output, as .npy files of (T, H, W, 3) floats. Prints its CPU seconds.
"""

import sys
import time

import numpy as np
import vapoursynth as vs

core = vs.core
core.num_threads = 1


def as_clip(frames: np.ndarray, pixel_format: int) -> vs.VideoNode:
    def filled(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        frame = f.copy()
        for plane in range(3):
            np.asarray(frame[plane])[:] = frames[n, ..., plane]
        return frame

    blank = core.std.BlankClip(width=frames.shape[2], height=frames.shape[1], length=len(frames), format=vs.RGBS)
    return core.std.ModifyFrame(blank, blank, filled).resize.Point(format=pixel_format, matrix_s="709", range_s="full")


def main(source_path: str, processed_path: str, output_path: str) -> None:
    frames = np.load(processed_path)
    source, processed = as_clip(np.load(source_path), vs.YUV444P8), as_clip(frames, vs.YUV444P16)
    began, blocks = time.process_time(), {"blksize": 8, "overlap": 4}
    vectors = core.mvu.AnalyseMany(core.mvu.Super(source, pel=2, **blocks), radius=6, **blocks)
    finer = core.mvu.Super(processed, pel=2, onelevel=True, **blocks)
    steady = core.mvu.Degrain(processed, finer, vectors, thsad=[800, 800], thscd1=1000, thscd2=100)
    for index, frame in enumerate(steady.resize.Point(format=vs.RGBS, matrix_in_s="709", range_in_s="full").frames()):
        frames[index] = np.dstack([np.asarray(frame[plane]) for plane in range(3)])
    print(time.process_time() - began)
    np.save(output_path, frames)


if __name__ == "__main__":
    main(*sys.argv[1:])
