"""Training, the filter and both, on every model in ../shared/models, by the independent scores beside it.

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
from PIL import Image

import steadyframe as sf
from steadyframe.image.pixels import Pixels, as_rgb, resized, to_integers
from steadyframe.media.inputs import find_material, open_clip
from steadyframe.media.sampling import Stretch, frames_of
from steadyframe.metrics.survey import runners_for
from steadyframe.models.runner import Runner

SHARED = Path(__file__).parents[2] / "shared"
SCORED_FRAMES, GAP_FRAMES, HEIGHT = 12, 4, 256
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
    """In place of minutes, so that the result does not depend on the machine. 0 trains nothing."""
    clips: tuple[str, ...] = CLIPS
    data: str = "photographs"
    conventions: dict[str, object] = field(default_factory=dict)
    height: int = HEIGHT
    weights_of: str | None = None
    """The row whose trained weights it shares."""


OTHER_STRETCHES, OWN_CLIPS = "photographs and other stretches", "the scored clips"
CASES = {
    "matte": Case("zoo.py:matte", 2000, PEOPLE, OTHER_STRETCHES),
    "matte, own clip": Case("zoo.py:matte", 1200, PEOPLE, OWN_CLIPS),
    "depth": Case("zoo.py:depth", 300, SCENES),
    "classes": Case("zoo.py:classes", 200, THINGS, OTHER_STRETCHES),
    "class_probabilities": Case("zoo.py:class_probabilities", 0, THINGS, OTHER_STRETCHES, weights_of="classes"),
    "class_labels": Case("zoo.py:class_labels", 0, THINGS, OTHER_STRETCHES, weights_of="classes"),
    "mosaic": Case("networks.py:mosaic", 2000, conventions={"range": "0..255", "bgr": True}),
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
    print("| Model | Unsteadiness | Trained on | Steps | Training | The filter | Both |\n" + "|---" * 7 + "|")
    for name, row in (
        (name, json.loads(path.read_text())) for name in CASES if (path := out / name / "row.json").exists()
    ):
        trained, both = (
            ("Unchanged" if row["steps"] else "Not tried", "")
            if row["unchanged"]
            else (cell(row["training"]), cell(row["both"]))
        )
        cells = [
            f"`{name}`",
            f"{row['unsteadiness']:.1f}",
            CASES[name].data,
            row["steps"],
            trained,
            cell(row["filter"]),
            both,
        ]
        print("|", " | ".join(map(str, cells)), "|")


def cell(figures: dict[str, float]) -> str:
    shown = {name: figures[name] for name in ("agreement", "detail", "colour", "kept", "softness") if name in figures}
    return f"**{figures['net_reduction']:.1f}** at " + ", ".join(f"{name} {value:.2f}" for name, value in shown.items())


def load(case: Case, weights: Path | None = None) -> torch.nn.Module:
    weights = weights or SHARED / "models" / f"{case.weights_of or case.factory.partition(':')[2]}.pth"
    return sf.load(f"{SHARED}/models/{case.factory}", weights=weights, **case.conventions)


def train(name: str, out: Path) -> dict[str, object]:
    case, record = CASES[name], out / name / "training.json"
    if not case.steps:
        return {"steps": 0, "unchanged": True}
    if not record.exists():
        clips = [write_for_training(clip, case.data, out) for clip in case.clips if case.data != "photographs"]
        photos = [] if case.data == OWN_CLIPS else [SHARED / "data/photos/train"]
        start, reports = time.process_time(), []
        options = {"out": record.with_name("steady.pth"), "force": True, "on_start": print, "on_finish": reports.append}
        sf.stabilize(load(case), [*photos, *clips], steps=case.steps, **options)
        (training,) = reports
        print(training, *training.curve, sep="\n", flush=True)
        minutes = (time.process_time() - start) / 60
        record.write_text(
            json.dumps({"steps": training.steps, "unchanged": training.kept_original, "cpu_minutes": minutes})
        )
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
    return summaries | {"unsteadiness": float(np.exp(np.log(unsteadiness).mean())), "clips": scores}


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


def write_for_training(clip: str, data: str, out: Path) -> Path:
    path, first = VIDEOS[clip]
    folder = out / data / clip
    folder.mkdir(parents=True, exist_ok=True)
    if data == OWN_CLIPS:
        frames = scored_frames(clip, HEIGHT)
    else:
        left_out = range(first - GAP_FRAMES, first + SCORED_FRAMES + GAP_FRAMES)
        every = enumerate(open_clip(SHARED / "data" / path).frames())
        frames = [at_height(frame.pixels, HEIGHT) for index, frame in every if index not in left_out]
    for index, frame in enumerate(frames):
        Image.fromarray(to_integers(frame, 8)).save(folder / f"{index:04}.png", compress_level=1)
    return folder


def at_height(frame: Pixels, most: int) -> Pixels:
    height = min(most, len(frame))
    return resized(as_rgb(frame), (round(frame.shape[1] * height / len(frame)), height))


if __name__ == "__main__":
    typer.run(main)
