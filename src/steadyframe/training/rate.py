"""Find the learning rate by short trials. Networks differ a hundredfold in how large a step they can take."""

import contextlib
import itertools
import math

import numpy as np

from steadyframe.losses.recipe import Recipe
from steadyframe.training.stepping import Stepper

TRIAL_STEPS = 8

_RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
_FIRST_TRIED = 3
_JUDGED_BATCHES = 4


def find_rate(take_step: Stepper, recipe: Recipe, steps: int) -> float:
    """The rate at which a few steps cost the model a set share of the loss in fidelity. Every trial is undone.

    The whole loss is no guide: it is lowest for a model that has stopped flickering by giving up its work.
    """
    alpha = recipe.first_alpha
    with contextlib.closing(take_step.batches(0)) as stream:
        judged, trained = (list(itertools.islice(stream, count)) for count in (min(_JUDGED_BATCHES, steps), steps))
    start, (total, lost) = take_step.weights(), take_step.losses_on(judged, alpha)

    def log_damage(rung: int) -> float:
        """0 at what is tolerated."""
        for step, batch in enumerate(trained):
            take_step(batch, step, alpha, _RATES[rung])
        damage = (1 - alpha) * (take_step.losses_on(judged, alpha)[1] - lost) / (total + 1e-20)
        take_step.go_back_to(start)
        return take_step.fabric.broadcast(
            math.log(np.nan_to_num(damage / recipe.tolerated_damage, nan=100).clip(0.01, 100))
        )

    rung, damage = _FIRST_TRIED, log_damage(_FIRST_TRIED)
    direction = 1 if damage < 0 else -1
    while 0 <= rung + direction < len(_RATES):
        next_damage = log_damage(rung + direction)
        if (next_damage < 0) != (damage < 0):
            return _RATES[rung] * (_RATES[rung + direction] / _RATES[rung]) ** (damage / (damage - next_damage))
        rung, damage = rung + direction, next_damage
    return _RATES[rung]
