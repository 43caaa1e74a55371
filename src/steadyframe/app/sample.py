"""A clip to try the app on: a pan over one of the package's photographs, and the demo's style network run on it."""

import filelock

import steadyframe as sf
from steadyframe.app.workspace import HOME, inside
from steadyframe.progress import OnProgress, Progress

SOURCE, PROCESSED = HOME / "sample" / "coffee.mp4", HOME / "sample" / "coffee-as-glass.mp4"

_SHORT_SIDE_PX = 256
_FRAMES = 50


def make_sample(on_progress: OnProgress) -> None:
    if SOURCE.exists() and PROCESSED.exists():
        return
    on_progress(Progress("Making the sample", 0))
    import torch

    from steadyframe.demo.network import WEIGHTS, Glass
    from steadyframe.experiments import datasets
    from steadyframe.image.affine import drift
    from steadyframe.image.tensors import to_batch
    from steadyframe.media.images.stills import read_still

    def making(progress: Progress) -> None:
        on_progress(Progress("Making the sample", progress.done))

    with filelock.FileLock(inside(SOURCE.with_name(".lock"))):  # against another tab
        if not SOURCE.exists():
            photo = datasets.at_short_side(read_still(datasets.TEST_PHOTO).frame.pixels, _SHORT_SIDE_PX)
            sf.deflicker(None, torch.cat(list(drift(to_batch([photo]), _FRAMES))), SOURCE, smooth=0, kind="picture")
        if not PROCESSED.exists():
            sf.run(sf.load(Glass(), weights=WEIGHTS), SOURCE, PROCESSED, kind="picture", on_progress=making)
