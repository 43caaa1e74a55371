"""What `stabilize` reports: its plan beforehand, and how it went."""

from dataclasses import dataclass

from steadyframe.metrics.fidelity import Comparison
from steadyframe.metrics.measurement import comparison_rows, table


@dataclass(frozen=True, kw_only=True)
class Plan:
    in_channels: int
    out_channels: int
    scale: float
    size_multiple: int
    tensors_trained: int
    tensors: int
    training_images: int
    held_out_images: int
    flickers: bool
    keeps_style: bool
    device: str
    precision: str
    seconds_per_step: float
    steps: int
    minutes: float

    def __str__(self) -> str:
        return "\n".join(
            [
                f"Model: {self.in_channels} channels in, {self.out_channels} out, scale {self.scale:g}, sides in "
                f"multiples of {self.size_multiple}. {self.tensors_trained} of {self.tensors} tensors get gradients.",
                "It flickers." if self.flickers else "It hardly flickers, so there is little to gain.",
                f"Images: {self.training_images} to train on, and {self.held_out_images} held out.",
                f"Training: about {self.steps} steps in {self.minutes:.1f} minutes, "
                f"on {self.device} in {self.precision}{', keeping its style' if self.keeps_style else ''}.",
            ]
        )


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    """The losses are means since the point before. The rest is from the held-out images."""

    step: int
    alpha: float
    reconstruction: float
    regularization: float
    net_reduction: float
    detail: float
    colour: float | None


@dataclass(frozen=True, kw_only=True)
class Training:
    verdict: str
    comparison: Comparison
    """Of the returned model against the original, on the held-out images under a small made-up motion."""
    error_before: float
    error_after: float
    kept_original: bool
    steps: int
    seconds: float
    resumed_at_step: int
    held_out_images: int
    curve: tuple[CurvePoint, ...]

    def __str__(self) -> str:
        errors = [("flicker before", f"{self.error_before:.2e}"), ("flicker after", f"{self.error_after:.2e}")]
        resumed = f", resumed at step {self.resumed_at_step}" if self.resumed_at_step else ""
        return (
            f"{self.verdict}\n\n{table(comparison_rows(self.comparison) + errors)}\n\n"
            f"Trained for {self.steps} steps in {self.seconds / 60:.1f} minutes{resumed}. Measured on "
            f"{self.held_out_images} held-out images under a made-up motion; footage usually gains less."
        )
