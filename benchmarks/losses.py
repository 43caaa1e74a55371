"""The paper's regularizers beside the default loss, and the default with each part removed, all at equal time."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import torch
import typer
from scoring import Scorer, read_clip

from steadyframe.cli import options
from steadyframe.metrics.fidelity import summarize
from steadyframe.progress import ignore
from steadyframe.regularize.footage import Footage
from steadyframe.workflows.measurement import columns
from steadyframe.workflows.training.job import Job
from steadyframe.workflows.training.objective import Recipe
from steadyframe.workflows.training.settings import Settings
from steadyframe.workflows.trials import summary
from steadyframe.workflows.trials.cluster import Cluster
from steadyframe.workflows.trials.store import Store
from steadyframe.workflows.trials.study import Study
from steadyframe.workflows.trials.trial import Findings, Trial, with_seeds

REGULARIZERS = ("transform-invariance", "sparse-jacobian", "stability")
ALPHAS = (0.7, 0.9, 0.97)
WITH_STYLE = "with --keep-style"
RECIPES = {
    "default": Recipe(),
    WITH_STYLE: Recipe(),
    "without detail": Recipe(detail=0),
    "without make-up": Recipe(make_up=0),
    "without border": Recipe(border=0),
    "without colour": Recipe(colour=0),
    "without hue": Recipe(hue=0),
    "without footage": Recipe(footage=Footage(bend_px=0, layer_px=0, focus=0, exposure=0)),
    "without noise": Recipe(noise_sigma=0),
}


def main(
    model: options.ModelSpec,
    images: Path,
    clips: Annotated[list[Path], typer.Argument(help="Short clips without cuts, to judge on.")],
    out: options.ResultsOut,
    minutes: float = 2.0,
    seeds: int = 1,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
) -> None:
    original = options.ModelOptions(model, weights, range_, None, bgr, output).load()
    scorers = [Scorer(source, pictures(original, source)) for source in map(read_clip, clips)]

    def train_and_score(trial: Trial) -> Findings:
        name, settings = trial.arm["loss"], Settings(minutes=minutes, seed=trial.seed)
        settings = replace(settings, keep_style=name == WITH_STYLE)
        if name in REGULARIZERS:
            settings = replace(settings, preset="paper", regularizer=name, alpha=trial.arm["alpha"])
        job = Job(original, images, settings, device="cpu")
        job.setup = replace(job.setup, objective=replace(job.setup.objective, recipe=RECIPES.get(name, Recipe())))
        steady, training = job.train(ignore)
        figures = asdict(summarize([score(pictures(steady, score.source)) for score in scorers]))
        return Findings({**{k: v for k, v in figures.items() if v is not None}, "steps": training.steps})

    arms = [{"loss": name, "alpha": "auto"} for name in RECIPES]
    arms += [{"loss": name, "alpha": alpha} for name in REGULARIZERS for alpha in ALPHAS]
    identity = {"model": model, "images": str(images), "clips": list(map(str, clips)), "minutes": minutes}
    outcomes = Study(Store(out, identity), with_seeds(arms, seeds), train_and_score, []).run(Cluster(), ignore)
    print(columns(summary.cells(summary.summarize(outcomes))))


@torch.no_grad()
def pictures(model: torch.nn.Module, source: torch.Tensor) -> torch.Tensor:
    return torch.cat([model(frame).clamp(0, 1) for frame in source.split(1)])


if __name__ == "__main__":
    typer.run(main)
