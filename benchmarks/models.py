"""Training, the filter and both, on every model in ../shared/models, by the independent scores beside it.

Trained maps are also scored against the real truth in ../shared/data/truth, which no training here sees.
A stopped run goes on where it was. Delete a row's file in the output folder to score it again.
"""

import json
import pickle
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from accuracy import MODELS, at_size, scoring_module
from PIL import Image

import steadyframe as sf
from steadyframe.image.pixels import Pixels, as_rgb, resized, to_integers
from steadyframe.media.inputs import find_material, open_clip
from steadyframe.media.sampling import Stretch, frames_of
from steadyframe.metrics.survey import runners_for
from steadyframe.models.runner import Runner

SHARED = Path(__file__).parents[2] / "shared"
SCORED_FRAMES, HEIGHT = 12, 256
VIDEOS = {  # each with the first frame that is scored
    "bikes": ("videos/bikes.mp4", 116),
    "parkour": ("videos/parkour.mp4", 44),
    "teddy": ("videos/teddy.mp4", 30),
    "bunny": ("videos/bigbuckbunny.mp4", 40),
    "bike": ("pairs/enhance-bike/source.mp4", 8),
    "holland": ("flickering/winter-scenes-in-holland.mp4", 24),
    "bmx": ("masks/bmx-trees/frames", 6),
    "goat": ("pairs/colorize-goat/source.mp4", 20),
}
CLIPS = ("bear", "cat", "paragliding-launch", "schoolgirls")
PEOPLE = ("bikes", "parkour", "teddy", "bunny", "bike", "holland", "bmx")
THINGS = ("bikes", "parkour", "bunny", "bike", "holland", "bmx", "goat")
SCENES = ("bikes", "parkour", "teddy", "bunny", "bike", "bmx")


@dataclass(frozen=True)
class Case:
    factory: str
    steps: int
    """So that the result does not depend on the machine. With 0 and no `options`, nothing is trained."""
    clips: tuple[str, ...] = CLIPS
    conventions: dict[str, object] = field(default_factory=dict)
    height: int = HEIGHT
    weights_of: str | None = None
    """The row whose trained weights it shares."""
    options: dict[str, object] = field(default_factory=dict)
    """For `stabilize`."""


BGR = {"range": "0..255", "bgr": True}
CASES = {
    "matte, 5 minutes": Case("zoo.py:matte", 0, PEOPLE, options={"minutes": 5}),
    "matte": Case("zoo.py:matte", 2000, PEOPLE),
    "depth": Case("zoo.py:depth", 1000, SCENES),
    "classes": Case("zoo.py:classes", 400, THINGS),
    "class_labels": Case("zoo.py:class_labels", 0, THINGS, weights_of="classes"),
    "mosaic": Case("networks.py:mosaic", 2000, conventions=BGR),
    "mosaic, 5 minutes": Case("networks.py:mosaic", 0, conventions=BGR, options={"minutes": 5}),
    "mosaic, the paper's loss": Case(
        "networks.py:mosaic", 0, conventions=BGR, options={"minutes": 5, "preset": "paper"}
    ),
    "colorizer": Case("zoo.py:colorizer", 200),
    "zero_dce": Case("networks.py:zero_dce", 0, conventions={"output": 1}),
    "expandnet": Case("networks.py:expandnet", 0, conventions={"output_range": "linear"}),
    "rlfn_x4": Case("networks.py:rlfn_x4", 0, conventions={"range": "0..255"}, height=64),
    "upscaler": Case("zoo.py:upscaler", 0, height=64),
}


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Rows to make. By default all.")] = None,
    out: Path = Path("benchmarks/results/models"),
    train_only: bool = False,
) -> None:
    sys.path.append(str(SHARED))
    for name in names or CASES:
        training = train(CASES[name].weights_of or name, out)
        row = out / name / "row.json"
        if not (train_only or row.exists()):
            row.parent.mkdir(parents=True, exist_ok=True)
            row.write_text(json.dumps(training | score(name, out), indent=1))
    print("| Model | Unsteadiness | Steps | Training | Accuracy gained | The filter | Both |\n" + "|---" * 7 + "|")
    for name in CASES:
        if (path := out / name / "row.json").exists():
            row = json.loads(path.read_text())
            trained, both = (cell(row[way]) if way in row else "Unchanged" for way in ("training", "both"))
            gained = ", ".join(f"{clip} {gain:+.1f}" for clip, gain in row["gained"].items())
            cells = [name, f"{row['unsteadiness']:.1f}", row["steps"], trained, gained, cell(row["filter"]), both]
            print("|", " | ".join(map(str, cells)), "|")


def cell(figures: dict[str, float]) -> str:
    shown = {name: figures[name] for name in ("agreement", "detail", "colour", "kept", "softness") if name in figures}
    return f"**{figures['net_reduction']:.1f}** at " + ", ".join(f"{name} {value:.2f}" for name, value in shown.items())


def load(case: Case, weights: Path | None = None) -> torch.nn.Module:
    weights = weights or SHARED / "models" / f"{case.weights_of or case.factory.partition(':')[2]}.pth"
    return sf.load(f"{SHARED}/models/{case.factory}", weights=weights, **case.conventions)


def train(name: str, out: Path) -> dict[str, object]:
    case, record = CASES[name], out / name / "training.json"
    if not (case.steps or case.options):
        return {"steps": 0}
    if not record.exists():
        start, reports = time.monotonic(), []
        options = {"out": record.with_name("steady.pth"), "force": True, "on_start": print, "on_finish": reports.append}
        sf.stabilize(load(case), SHARED / "data/photos/train", steps=case.steps or None, **options, **case.options)
        (training,) = reports
        print(training, *training.curve, sep="\n", flush=True)
        minutes = (time.monotonic() - start) / 60
        record.write_text(json.dumps({"steps": training.steps, "minutes": minutes}))
    return json.loads(record.read_text())


def score(name: str, out: Path) -> dict[str, object]:
    import score as of_pictures
    import score_maps as of_maps

    case = CASES[name]
    weights = out / (case.weights_of or name) / "steady.pth"
    original, steady = load(case), load(case, weights if weights.exists() else None)
    is_unchanged = all(map(torch.equal, original.parameters(), steady.parameters()))
    scores, unsteadiness = {"training": [], "filter": [], "both": []}, []
    for clip in case.clips:
        source = np.stack(scored_frames(clip, case.height))
        unsteadiness.append(sf.measure(original, source, frames=6).model.times_source)
        old, new = runners_for([original, steady], find_material(source), None, torch.device("cpu"))
        before = outputs(old, source)
        results = {"filter": sf.deflicker(source, before, kind=old.kind.name)}
        if not is_unchanged:
            results["training"] = outputs(new, source)
            results["both"] = sf.deflicker(source, results["training"], kind=old.kind.name)

        cache = out / "motion" / f"{clip}-{len(source[0])}-{len(before[0])}.pickle"
        if not cache.exists():
            cache.parent.mkdir(exist_ok=True)
            cache.write_bytes(pickle.dumps(of_pictures.track(source, before.shape[1:3])))
        scorer = of_maps.KINDS.get(old.kind.name, of_pictures.score)
        for way, after in results.items():
            scores[way].append(scorer(as_scored(old, before), as_scored(old, after), pickle.loads(cache.read_bytes())))
        show(old, [before, *results.values()], out / name / f"{clip}.png")
    summaries = {way: of_pictures.summarize(each) for way, each in scores.items() if each}
    gained = {} if is_unchanged else accuracy_gained(case.factory.partition(":")[2], original, steady)
    return summaries | {"unsteadiness": float(np.exp(np.log(unsteadiness).mean())), "gained": gained, "clips": scores}


def accuracy_gained(task: str, original: torch.nn.Module, steady: torch.nn.Module) -> dict[str, float]:
    """For each clip with real truth: points of IoU, or of AbsRel taken off."""
    scoring, gained = scoring_module(SHARED), {}
    for folder in sorted(SHARED.glob(f"data/truth/{task}-*")):
        (*_, size, figure), truth = MODELS[task], scoring.load(folder)
        source = at_size(truth.source, size)
        before, after = (scoring.score(truth, sf.run(one, source, kind=task))[figure] for one in (original, steady))
        gained[folder.name.removeprefix(f"{task}-")] = before - after if task == "depth" else after - before
    return gained


def outputs(runner: Runner, source: np.ndarray) -> np.ndarray:
    frames = np.stack([runner.output(frame) for frame in source])
    return frames.clip(0, 1) if runner.kind.name == "picture" else frames


def as_scored(runner: Runner, frames: np.ndarray) -> np.ndarray:
    judged = np.stack([runner.kind.judged(frame) for frame in frames])
    return judged if runner.kind.has_look else judged[..., 0].astype(int if runner.kind.palette else np.float32)


def show(runner: Runner, clips: list[np.ndarray], path: Path) -> None:
    """The middle frame: as it was, filtered, trained, and both."""
    pictures = [as_rgb(runner.kind.shown(frames[len(frames) // 2]).pixels) for frames in clips]
    Image.fromarray(to_integers(np.hstack(pictures), 8)).save(path)


def scored_frames(clip: str, height: int) -> list[Pixels]:
    if clip in CLIPS:
        return [at_height(frame.pixels, height) for frame in open_clip(SHARED / "data/clips" / clip).frames()]
    path, first = VIDEOS[clip]
    frames = frames_of(open_clip(SHARED / "data" / path), Stretch(first, SCORED_FRAMES))
    return [at_height(frame.pixels, height) for frame in frames]


def at_height(frame: Pixels, most: int) -> Pixels:
    height = min(most, len(frame))
    return resized(as_rgb(frame), (round(frame.shape[1] * height / len(frame)), height))


if __name__ == "__main__":
    typer.run(main)
