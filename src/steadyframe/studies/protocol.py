"""The arms of section E of the first paper."""

from collections.abc import Iterable
from typing import Any

from steadyframe.studies.trial import Arm

ALPHAS = tuple(ratio / (ratio + 1) for ratio in (2.0 ** (i - 3) for i in range(1, 13)))
SEEDS = 10
METHODS: dict[str, dict[str, Any]] = {
    "transform-invariance": {"regularizer": "transform-invariance"},
    "sparse-jacobian": {"regularizer": "sparse-jacobian"},
    "stability": {"regularizer": "stability"},
    "stability-noise": {"regularizer": "stability", "motion": None, "noise_sigma": (0.01, 0.04)},
}
CONTROLS: tuple[Arm, ...] = ({"method": "plain", "alpha": 0.0}, {"method": "augmentation", "alpha": 0.5})


def arms(methods: Iterable[str], alphas: Iterable[float], *, controls: bool) -> list[Arm]:
    strengths = sorted({float(alpha) for alpha in alphas})
    regularized: list[Arm] = [{"method": name, "alpha": a} for name in dict.fromkeys(methods) for a in strengths]
    return [*CONTROLS, *regularized] if controls else regularized


def loss_options(arm: Arm) -> dict[str, Any]:
    """Keywords that both `SingleFrameLoss` and `stabilize` take."""
    options = {**METHODS, "plain": {}, "augmentation": {"regularizer": "augmentation"}}
    return {"alpha": arm["alpha"], **options[str(arm["method"])]}
