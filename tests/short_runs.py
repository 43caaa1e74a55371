"""Short training runs, and a check of them that shares no code with the loss."""

import torch
from torch.nn import functional as F

import steadyframe as sf
from tests.footage import as_tensor, photo

QUICK = {"crop_px": 32, "batch": 2, "precision": "float32", "keep_style": False, "learning_rate": 0.01}


def stabilized(model, images, **options):
    reports = []
    steady = sf.stabilize(model, images, on_finish=reports.append, **{"steps": 4, **QUICK, **options})
    return steady, reports[0]


def shift_error(model):
    """How far the model is from commuting with a one-pixel shift, on a photograph that it never saw."""
    image = as_tensor(photo("hubble_deep_field", 64, 101) * 2)
    with torch.no_grad():
        here, there = model.eval()(image[..., :-1]), model(image[..., 1:])
    return F.mse_loss(here[..., 9:-8], there[..., 8:-9]).item()
