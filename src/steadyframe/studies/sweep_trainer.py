"""The training in each trial of a sweep. It is sent to Dask workers, so it holds paths and not images."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.kinds.comparison import DEFAULT_KEEP
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.metrics.survey import survey
from steadyframe.models.formats import factory
from steadyframe.models.load import rebuilder
from steadyframe.models.model import Model
from steadyframe.progress import ignore
from steadyframe.storage import PathLike
from steadyframe.studies import protocol
from steadyframe.studies.study import Store
from steadyframe.studies.trial import Findings, Trial
from steadyframe.training.checkpoint import identity_migrations, identity_of
from steadyframe.training.data import Data
from steadyframe.training.loop import TrainingRun
from steadyframe.training.settings import Settings

_FIGURES = ("net_reduction", "flicker_reduction", "detail", "colour", "agreement", "fidelity", "psnr_db")
"""`fidelity` is the least of all that its kind has to keep, on the scale of a share."""


@dataclass(frozen=True, kw_only=True)
class SweepTrainer:
    rebuild: Callable[[], nn.Module]
    code_files: list[Path]
    """The weights travel with the trials, but a worker builds the network and `degrade` from its own copy of these."""
    images: list[Path]
    targets: Path | None
    degrade: ImageFunction | str | None
    clip: Path | None
    settings: Settings
    device: str | torch.device | None

    @classmethod
    def of(
        cls,
        model: nn.Module,
        images: list[Path],
        targets: PathLike | None,
        degrade: ImageFunction | str | None,
        clip: PathLike | None,
        settings: Settings,
        device: str | torch.device | None,
    ) -> "SweepTrainer":
        """With absolute paths, since a worker runs in another folder."""
        specs = [one for one in (model.origin if isinstance(model, Model) else None, degrade) if isinstance(one, str)]
        code = [path for spec in specs for path in (*factory.source_file(spec), Path(spec))]
        return cls(
            rebuild=rebuilder(model),
            code_files=[path.absolute() for path in code if path.exists()],
            images=[path.absolute() for path in images],
            targets=None if targets is None else Path(targets).absolute(),
            degrade=factory.absolute(degrade) if isinstance(degrade, str) else degrade,
            clip=None if clip is None else Path(clip).absolute(),
            settings=settings,
            device=device,
        )

    def __call__(self, trial: Trial) -> Findings:
        """The figures are of the weights that the run ends with, even where `stabilize` would refuse them."""
        run = self._run(self.rebuild(), trial)
        run.train(ignore)
        run.probed.student.eval()
        on_clip = run.data.clip and survey(run.runners, run.data.clip, ignore).comparison()
        held_out = run.judge()
        if held_out is None:
            raise SteadyframeError("The model's output became NaN or infinite.")
        comparison = on_clip or held_out.comparison
        figures = asdict(comparison) | {"fidelity": DEFAULT_KEEP + comparison.tightest().spare}
        return Findings({name: figures[name] for name in _FIGURES if figures.get(name) is not None})

    @property
    def files(self) -> list[Path]:
        """That each worker has to see."""
        return [*self.code_files, *self.images, *filter(None, [self.targets, self.clip])]

    def store(self, folder: Path, model: nn.Module) -> Store:
        data, degrade = self._data(), self._degrade()
        identity = identity_of(model, data, degrade, self.settings)
        return Store(folder, identity, identity_migrations(identity, data, degrade))

    def tried(self, model: nn.Module, trial: Trial, device: torch.device) -> TrainingRun:
        """Set up a trial here, to refuse once what would fail in every one. It will not train, so any rate will do."""
        return replace(self, device=device, settings=replace(self.settings, learning_rate=1))._run(model, trial)

    def _run(self, model: nn.Module, trial: Trial) -> TrainingRun:
        settings = replace(self.settings, seed=trial.seed, **protocol.loss_options(trial.arm))
        return TrainingRun(model, self._data(), settings, degrade=self._degrade(), device=self.device)

    def _data(self) -> Data:
        return Data.find(self.images, self.targets, self.clip)

    def _degrade(self) -> ImageFunction | None:
        return factory.import_callable(self.degrade) if isinstance(self.degrade, str) else self.degrade
