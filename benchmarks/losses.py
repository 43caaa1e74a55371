"""The paper's regularizers beside the default loss, and the default with each part removed, all at equal time."""

from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated

import torch
import typer
from scoring import Scorer, read_clip
from steadyframe.losses.footage import Footage
from steadyframe.metrics.fidelity import summarize
from steadyframe.training.recipe import BALANCED, FAITHFUL, PLAIN

from steadyframe.cli import options
from steadyframe.cluster import Cluster
from steadyframe.losses.style import StyleLoss
from steadyframe.metrics.measurement import columns
from steadyframe.models.pretrained import resnet18_weights
from steadyframe.progress import ignore
from steadyframe.studies import summary
from steadyframe.studies.store import Store
from steadyframe.studies.study import Study
from steadyframe.studies.trial import Findings, Trial, with_seeds
from steadyframe.training.job import Job
from steadyframe.training.settings import Settings

REGULARIZERS = ("transform-invariance", "sparse-jacobian", "stability")
ALPHAS = (0.7, 0.9, 0.97)
RECIPES = {
    "default": BALANCED,
    "with --keep-style": FAITHFUL,
    "with --no-keep-style": PLAIN,
    "without style": replace(BALANCED, style=0),
    "without detail": replace(BALANCED, detail=(0, 0, 0)),
    "without make-up": replace(BALANCED, make_up=0),
    "without border": replace(BALANCED, border=0),
    "without palette": replace(BALANCED, palette=0),
    "without shade": replace(BALANCED, shade=0),
    "without hue": replace(BALANCED, hue=0),
    "without footage": replace(BALANCED, footage=Footage(bend_px=0, layer_px=0, focus=0, exposure=0)),
    "without noise": replace(BALANCED, noise_sigma=0),
}


def main(
    model: options.ModelSpec,
    images: Path,
    clips: Annotated[list[Path], typer.Argument(help="Short clips without cuts, to judge on.")],
    out: options.ResultsOut,
    minutes: float = 2.0,
    seeds: int = 1,
    workers: options.Workers = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    device: options.Device = None,
) -> None:
    load = options.ModelOptions(model, weights, range_, None, bgr, output).load  # a worker has to import it itself
    original = load()
    sources = [read_clip(clip) for clip in clips]
    befores = [pictures(original, source) for source in sources]
    scorers = [Scorer(*pair) for pair in zip(sources, befores, strict=True)]

    def train_and_score(trial: Trial) -> Findings:
        name = trial.arm["loss"]
        recipe = RECIPES.get(name, PLAIN)
        settings = Settings(minutes=minutes, seed=trial.seed, keep_style=recipe.style > 0)
        if name in REGULARIZERS:
            settings = replace(settings, preset="paper", regularizer=name, alpha=trial.arm["alpha"])
        job = Job(load(), images, settings, device=device)
        job.setup = replace(job.setup, objective=replace(job.setup.objective, recipe=recipe))
        steady, training = job.train(ignore)
        afters = [pictures(steady, source) for source in sources]
        figures = asdict(summarize([score(after) for score, after in zip(scorers, afters, strict=True)]))
        style_loss = StyleLoss(resnet18_weights(), torch.device("cpu"))
        figures["style_distance"] = fmean(map(style_loss, afters, befores))
        return Findings({**{k: v for k, v in figures.items() if v is not None}, "steps": training.steps})

    arms = [{"loss": name, "alpha": "auto"} for name in RECIPES]
    arms += [{"loss": name, "alpha": alpha} for name in REGULARIZERS for alpha in ALPHAS]
    identity = {"model": model, "images": str(images), "clips": list(map(str, clips)), "minutes": minutes}
    outcomes = Study(Store(out, identity), with_seeds(arms, seeds), train_and_score, []).run(Cluster(workers), ignore)
    print(columns(summary.cells(summary.summarize(outcomes))))


@torch.no_grad()
def pictures(model: torch.nn.Module, source: torch.Tensor) -> torch.Tensor:
    return torch.cat([model(frame).clamp(0, 1) for frame in source.split(1)])


if __name__ == "__main__":
    typer.run(main)
