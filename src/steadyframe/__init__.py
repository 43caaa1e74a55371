"""Measure the flicker of an image model, train it out, and run the result on video."""

import importlib
from typing import TYPE_CHECKING

from steadyframe.errors import SteadyframeError, SteadyframeWarning

if TYPE_CHECKING:
    from steadyframe.filter.deflicker import Deflicker
    from steadyframe.image.motion import Motion
    from steadyframe.losses.single_frame_loss import SingleFrameLoss
    from steadyframe.losses.steady_loss import SteadyLoss
    from steadyframe.metrics.measure import measure
    from steadyframe.models.load import load, save
    from steadyframe.render.deflicker import deflicker
    from steadyframe.render.run import run
    from steadyframe.studies.sweep import sweep
    from steadyframe.training.stabilize import stabilize

__all__ = [
    "Deflicker",
    "Motion",
    "SingleFrameLoss",
    "SteadyLoss",
    "SteadyframeError",
    "SteadyframeWarning",
    "deflicker",
    "load",
    "measure",
    "run",
    "save",
    "stabilize",
    "sweep",
]

# Names are imported on first use, so that the loss needs torch alone and --help needs not even that.
_HOMES = {
    "Deflicker": "filter.deflicker",
    "Motion": "image.motion",
    "SingleFrameLoss": "losses.single_frame_loss",
    "SteadyLoss": "losses.steady_loss",
    "deflicker": "render.deflicker",
    "load": "models.load",
    "measure": "metrics.measure",
    "run": "render.run",
    "save": "models.load",
    "stabilize": "training.stabilize",
    "sweep": "studies.sweep",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyframe' has no attribute {name!r}")
    return getattr(importlib.import_module(f"steadyframe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
