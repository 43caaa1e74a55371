"""Find the learning rate by short trials. Networks differ a hundredfold in how large a step they can take."""

import contextlib
import itertools

from steadyframe.training.stepping import Stepper

TRIAL_STEPS = 8

_RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
_FIRST_TRIED = 3
_JUDGED_BATCHES = 4
_TOLERATED_RISE = 1.07
"""A run's rate falls to zero, and takes with it the noise that a trial's last steps leave in the loss."""


def find_rate(take_step: Stepper, alpha: float, steps: int = TRIAL_STEPS) -> float:
    """The highest at which a few steps hardly raise the loss on other batches. Every trial is undone."""
    with contextlib.closing(take_step.batches(0)) as stream:
        judged, trained = (list(itertools.islice(stream, count)) for count in (min(_JUDGED_BATCHES, steps), steps))
    start, limit = take_step.weights(), _TOLERATED_RISE * take_step.loss_on(judged, alpha)

    def is_safe(rate: float) -> bool:
        for step, batch in enumerate(trained):
            take_step(batch, step, alpha, rate)
        loss = take_step.loss_on(judged, alpha)
        take_step.go_back_to(start)
        return take_step.fabric.broadcast(loss <= limit)

    if is_safe(_RATES[_FIRST_TRIED]):
        return max([_RATES[_FIRST_TRIED], *itertools.takewhile(is_safe, _RATES[_FIRST_TRIED + 1 :])])
    return next(filter(is_safe, _RATES[_FIRST_TRIED - 1 : 0 : -1]), _RATES[0])
