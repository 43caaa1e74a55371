"""Train the flicker out of a model, from stills."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import torch
from torch import nn

from steadyframe.image.affine import Motion
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.sources import Paths
from steadyframe.progress import OnProgress, ignore
from steadyframe.storage import PathLike
from steadyframe.training.job import Job
from steadyframe.training.record import Training
from steadyframe.training.settings import Settings

Network = TypeVar("Network", bound=nn.Module)


def stabilize(
    model: Network,
    images: Paths,
    *,
    targets: PathLike | None = None,
    degrade: ImageFunction | None = None,
    keep_detail: float | None = None,
    keep_style: bool | None = None,
    alpha: float | None = None,
    preset: str = Settings.preset,
    regularizer: str = Settings.regularizer,
    motion: Motion | None = Settings.motion,
    noise_sigma: tuple[float, float] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    crop_px: int = Settings.crop_px,
    batch: int = Settings.batch,
    learning_rate: float | None = None,
    precision: str = Settings.precision,
    device: str | torch.device | None = None,
    devices: int = Settings.devices,
    seed: int = Settings.seed,
    checkpoint: PathLike | None = None,
    on_progress: OnProgress = ignore,
    on_finish: Callable[[Training], None] | None = None,
) -> Network:
    """Return a steadier copy of `model`, trained on images or videos for `steps` or `minutes` (10 by default).

    `images` are inputs, and the model's own output is the target, unless `targets` names a folder of partners.
    With `degrade`, they are targets, and that function makes inputs from a (B, 3, H, W) batch of them.

    The strength sets itself so that `keep_detail` (0.8 by default) of the detail stays, unless `alpha` fixes it.
    A model whose picture flickers also keeps the shapes in its pattern, by way of a ResNet-18 that is downloaded.
    `keep_style=True` holds them more firmly, at some cost in steadiness, and `False` lets them go.
    `preset="paper"` is `SingleFrameLoss` exactly. `learning_rate` is a share of each layer's size, and is chosen from
    how much the model flickers. With a `checkpoint` file, a broken run resumes; the file is left for you to delete.
    `on_finish` gets the before and after, measured on images that were held out.
    """
    settings = Settings(
        preset=preset,
        regularizer=regularizer,
        alpha=alpha,
        keep_detail=keep_detail,
        keep_style=keep_style,
        motion=motion,
        noise_sigma=noise_sigma,
        steps=steps,
        minutes=minutes,
        crop_px=crop_px,
        batch=batch,
        learning_rate=learning_rate,
        precision=precision,
        devices=devices,
        seed=seed,
    )
    saved = None if checkpoint is None else Path(checkpoint)
    job = Job(model, images, settings, targets=targets, degrade=degrade, device=device, checkpoint=saved)
    steady, training = job.train(on_progress)
    if on_finish:
        on_finish(training)
    return cast(Network, steady)
