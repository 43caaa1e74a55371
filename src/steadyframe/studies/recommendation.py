"""Which strength of a sweep to train with."""

from collections.abc import Sequence

from steadyframe.errors import option
from steadyframe.image.motion import Motion
from steadyframe.metrics.verdict import WORTHWHILE_NET
from steadyframe.studies import protocol
from steadyframe.studies.summary import Row
from steadyframe.training.settings import Settings


def recommended(rows: Sequence[Row], keep_detail: float) -> Row | None:
    def keeps_enough(row: Row) -> bool:
        return all(
            row.figures[name].mean >= keep_detail for name in ("detail", "colour", "fidelity") if name in row.figures
        )

    fit = [row for row in rows if row.arm["method"] in protocol.METHODS and keeps_enough(row)]
    best = max(fit, key=lambda row: row.figures["net_reduction"].mean, default=None)
    return best if best and best.figures["net_reduction"].mean >= WORTHWHILE_NET else None


def advice(best: Row | None, settings: Settings, keep_detail: float) -> str:
    if best is None:
        return f"No strength made the model clearly steadier while keeping {keep_detail:.0%} of its work."
    options = protocol.loss_options(best.arm)
    chosen = {
        "kind": settings.kind,
        "preset": settings.preset,
        "regularizer": options["regularizer"],
        "alpha": float(f"{options['alpha']:.4g}"),
        "crop_px": settings.crop_px,
        "batch": settings.batch,
        "steps": settings.steps,
        "keep_style": settings.keep_style,
        "noise_sigma": options.get("noise_sigma"),
    }
    flags = " ".join(option(name, value) for name, value in chosen.items() if value or name == "alpha")
    if "motion" in options:
        flags += " and no motion: " + " ".join(option(name, 0) for name in vars(Motion()))
    net, detail = (best.figures[name].mean for name in ("net_reduction", "detail"))
    return f"Recommended: stabilize with {flags}, for a net reduction of {net:.1f} with {detail:.0%} of the detail."
