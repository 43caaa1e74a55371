"""The options of `sweep` that need no model. The command checks them before it spends seconds on importing torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadyframe.cluster import Cluster
from steadyframe.errors import option, require
from steadyframe.kinds.detect import check_kind
from steadyframe.studies import protocol
from steadyframe.studies.trial import Trial, with_seeds
from steadyframe.training.settings import Settings

_ALPHAS = (0.5, 0.8, 0.9, 0.95, 0.98)
_SEEDS = 3


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    kind: str | None
    alphas: Sequence[float] | None
    regularizers: Sequence[str] | None
    seeds: int | None
    preset: str
    steps: int
    keep_detail: float
    keep_style: bool
    crop_px: int | None
    batch: int | None
    workers: int | None
    scheduler: str | None

    def __post_init__(self) -> None:
        for alpha in self.alphas or ():
            require(0 <= alpha < 1, f"One of {option('alphas')}", alpha, "at least 0 and below 1")
        for name in self.regularizers or ():
            require(
                name in protocol.METHODS, f"One of {option('regularizers')}", name, f"in {', '.join(protocol.METHODS)}"
            )
        require(0 < self.keep_detail <= 1, "keep_detail", self.keep_detail, "in 0..1")
        check_kind(self.kind)
        self.cluster(), self.settings(), self.trials()  # each checks its own

    def cluster(self) -> Cluster:
        return Cluster(self.workers, self.scheduler)

    def settings(self) -> Settings:
        shared = ("kind", "preset", "keep_style", "steps", "crop_px", "batch")
        return Settings(**{name: getattr(self, name) for name in shared})

    def trials(self) -> list[Trial]:
        paper = self.preset == "paper"
        methods = self.regularizers or (protocol.METHODS if paper else [Settings.regularizer])
        arms = protocol.arms(methods, self.alphas or (protocol.ALPHAS if paper else _ALPHAS), controls=paper)
        return with_seeds(arms, (protocol.SEEDS if paper else _SEEDS) if self.seeds is None else self.seeds)
