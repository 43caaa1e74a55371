"""Train until the validation figure stops improving, and keep its curve."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

_AVERAGED_SHARE = 0.1  # of the steps so far
_CHECK_RATIO = 1.3
_PATIENT_SHARE, _LEAST_PATIENCE = 0.6, 750  # more steps without gain. A network can start on a plateau


class Validation(NamedTuple):
    loss: float
    figure: float


class EarlyStopping:
    """Validates a running average of the weights, each time after 30% more steps.

    The average is about as good as the weights would be if the rate had been brought down to zero by then. So one run
    at a constant rate gives the whole curve of quality against time, and needs no length in advance.
    """

    def __init__(
        self, model: nn.Module, validate: Callable[[nn.Module], Validation], first: int, last: int, least_gain: float
    ) -> None:
        self._model, self._validate, self._next, self._last = model, validate, first, last
        self._least_gain = least_gain
        self._average = copy.deepcopy(model).eval()
        self._curve: list[tuple[float, float]] = []
        self._improved_at_step, self.has_settled = 0, False
        self.steps, self.seconds = 0, 0.0
        self.best, self.validation = self._average, Validation(math.inf, math.nan)

    @torch.no_grad()
    def __call__(self, step: int, seconds: float) -> bool:
        """Whether to stop, after this many steps and seconds of training."""
        self.steps, self.seconds = step, seconds
        for mean, now in zip(self._average.state_dict().values(), self._model.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(now, 1 / max(1, _AVERAGED_SHARE * step))
        if step >= min(self._next, self._last):
            found, self._next = self._validate(self._average), math.ceil(step * _CHECK_RATIO)
            if found.loss < (1 - self._least_gain) * self.validation.loss:
                self._improved_at_step = step
            patience = max(_PATIENT_SHARE * self._improved_at_step, _LEAST_PATIENCE)
            self.has_settled = step - self._improved_at_step >= patience
            if found.loss < self.validation.loss:
                self.best, self.validation = copy.deepcopy(self._average), found
            self._curve.append((seconds, self.validation.figure))
        return self.has_settled

    def figures_after(self, seconds: Sequence[float]) -> dict[float, float]:
        """The validation figure of the best weights by each time. Times before the first check have none."""
        times, figures = zip(*self._curve, strict=True)
        return {time: float(np.interp(time, times, figures)) for time in seconds if time >= times[0]}
