"""What the filter does to true masks, and how far one painted key colours a grey clip. No model takes part."""

import runpy
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

import steadyframe as sf

REACH = 12


def main(shared: Annotated[Path, typer.Option(help="The folder that holds accuracy.py.")] = Path("../shared")) -> None:
    load = runpy.run_path(str(shared / "accuracy.py"))["load"]
    frames, masks = (
        np.stack(
            [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(shared.glob(f"data/masks/*/{name}/*"))]
        )
        for name in ("frames", "masks")
    )
    clips = {"bmx-trees": (frames, masks.any(3))}
    clips |= {
        path.name: ((one := load(path)).source, one.truth == 1) for path in sorted(shared.glob("data/truth/matte-*"))
    }
    for name, (source, true) in clips.items():
        bright, dim = (worst_iou(np.uint8(light * source + 0.5), true) for light in (1.0, 0.25))
        print(f"{name}: the worst frame's IoU is {bright:.2f} as shot, and {dim:.2f} at a quarter of the light")
    for path in sorted(shared.glob("data/truth/colorize-*")):
        clip = load(path)
        grey, true = (one[: 2 * REACH + 1] for one in (clip.source, clip.truth))
        coloured = sf.deflicker(None, grey, key={REACH: true[REACH]})
        before, after = (cv2.PSNR(*(np.delete(one, REACH, 0).ravel() for one in (it, true))) for it in (grey, coloured))
        print(f"{path.name}: {after - before:.1f} dB nearer to the true colours, {REACH} frames each way from the key")


def worst_iou(source: np.ndarray, true: np.ndarray) -> float:
    ours = sf.deflicker(source, np.float32(true), kind="matte") > 0.5
    return float(((ours & true).sum((1, 2)) / (ours | true).sum((1, 2))).min())


if __name__ == "__main__":
    typer.run(main)
