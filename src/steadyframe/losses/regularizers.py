"""Equations 2 to 5 of the paper and its control, as residuals whose mean square is the loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor


class TwinViews(NamedTuple):
    """A model's output and its target, for an input and for its perturbed twin."""

    output: Tensor
    twin_output: Tensor
    target: Tensor
    move: Callable[[Tensor], Tensor]


def stability(views: TwinViews) -> Tensor:
    """f(Tx) - f(x): the output should not change at all."""
    return views.twin_output - views.output


def transform_invariance(views: TwinViews) -> Tensor:
    """f(Tx) - T f(x): the output should move as the input does."""
    return views.twin_output - views.move(views.output)


def sparse_jacobian(views: TwinViews) -> Tensor:
    """(f(Tx) - f(x)) - (Ty - y): the output should change as the target does."""
    return (views.twin_output - views.output) - (views.move(views.target) - views.target)


def augmentation(views: TwinViews) -> Tensor:
    """f(Tx) - Ty: the twin is one more training pair. This is the paper's control, not a regularizer."""
    return views.twin_output - views.move(views.target)


REGULARIZERS: dict[str, Callable[[TwinViews], Tensor]] = {
    "transform-invariance": transform_invariance,
    "sparse-jacobian": sparse_jacobian,
    "stability": stability,
    "augmentation": augmentation,
}
