"""Measure the flicker of an image model, train it out, and run the result on video."""

import importlib
from typing import TYPE_CHECKING

from steadyframe.errors import SteadyframeError, SteadyframeWarning

if TYPE_CHECKING:
    from steadyframe.models.loading import load, save
    from steadyframe.motion.affine import Motion
    from steadyframe.regularize.single_frame_loss import SingleFrameLoss
    from steadyframe.workflows.deflicker import deflicker
    from steadyframe.workflows.measure import measure
    from steadyframe.workflows.run import run
    from steadyframe.workflows.stabilize import stabilize
    from steadyframe.workflows.sweep import sweep

__all__ = [
    "Motion",
    "SingleFrameLoss",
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
    "Motion": "motion.affine",
    "SingleFrameLoss": "regularize.single_frame_loss",
    "deflicker": "workflows.deflicker",
    "load": "models.loading",
    "measure": "workflows.measure",
    "run": "workflows.run",
    "save": "models.loading",
    "stabilize": "workflows.stabilize",
    "sweep": "workflows.sweep",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyframe' has no attribute {name!r}")
    return getattr(importlib.import_module(f"steadyframe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
