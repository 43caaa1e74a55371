"""Training, the filter and both together, beside ffmpeg's temporal filters. Needs the ffmpeg program."""

import subprocess
import tempfile
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from scoring import Scorer, read_clip

import steadyframe as sf
from steadyframe.cli import options
from steadyframe.metrics.fidelity import summarize
from steadyframe.metrics.measurement import columns, figure

FFMPEG_FILTERS = ("deflicker", "atadenoise", "hqdn3d", "tmix")


def main(
    model: options.ModelSpec,
    clips: Annotated[list[Path], typer.Argument(help="Short clips without cuts.")],
    steadied: Annotated[list[Path] | None, typer.Option(help="Weights from stabilize. May be repeated.")] = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
) -> None:
    given = options.ModelOptions(model, weights, range_, None, bgr, output)
    original, trained = given.load(), {path.stem: given.load_other(path) for path in steadied or ()}
    scores = defaultdict(list)
    for clip in clips:
        with tempfile.TemporaryDirectory() as scratch:
            before, results = Path(scratch, "before"), Path(scratch, "results")
            results.mkdir()
            sf.run(original, clip, before)
            for name in FFMPEG_FILTERS:
                ffmpeg_filter(name, before, results / f"ffmpeg {name}")
            sf.deflicker(clip, before, results / "filter")
            for name, steady in trained.items():
                sf.run(steady, clip, results / name)
                sf.deflicker(clip, results / name, results / f"{name} and filter")
            score = Scorer(read_clip(clip), read_clip(before))
            for result in sorted(results.iterdir()):
                scores[result.name].append(score(read_clip(result)))

    rows = {name: asdict(summarize(each)) for name, each in scores.items()}
    lines = [[name, *(figure(value, ".2f") for value in row.values())] for name, row in rows.items()]
    print(columns([["", *rows["filter"]], *lines]))


def ffmpeg_filter(name: str, frames: Path, out: Path) -> None:
    out.mkdir()
    reading = ["-pattern_type", "glob", "-i", frames / "*.png"]
    subprocess.run(["ffmpeg", "-v", "error", *reading, "-vf", name, "-pix_fmt", "rgb24", out / "%05d.png"], check=True)


if __name__ == "__main__":
    typer.run(main)
