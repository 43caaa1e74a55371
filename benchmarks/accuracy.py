"""Real models against real truth: alone, filtered, live, and on one frame in four.

The clips and their scoring are those of accuracy.py and data/truth in the shared data folder. Each cell has the
accuracy (IoU, AbsRel or PSNR), the flicker of the error, and the CPU-ms a frame on one thread, the model included.
"""

import importlib.util
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer

import steadyframe as sf
from steadyframe.report.tables import columns

MODELS = {
    "classes": ("class_probabilities", "classes", None, "iou"),
    "matte": ("matte", "matte", (448, 256), "iou"),
    "depth": ("depth", "depth", (640, 448), "absrel_clip"),
    "colorize": ("colorizer", "colorizer", None, "psnr"),
}
"""For each task: the factory, its weights, the size that it was made for, and its figure of accuracy."""
WAYS = ("alone", "filtered", "live", "every 4, filtered")


def main(
    clips: Annotated[list[str] | None, typer.Argument(help="Names in data/truth. By default, all.")] = None,
    shared: Annotated[Path, typer.Option(help="The folder that holds accuracy.py.")] = Path("../shared"),
) -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "The model takes")
    scoring, rows = scoring_module(shared), [["", *WAYS]]
    for task, (factory, weights, size, figure) in MODELS.items():
        folders = [path for path in sorted(shared.glob(f"data/truth/{task}-*")) if not clips or path.name in clips]
        model = sf.load(f"{shared}/models/zoo.py:{factory}", weights=shared / f"models/{weights}.pth")
        table = []
        for folder in folders:
            truth = scoring.load(folder)
            results = each_way(model, at_size(truth.source, size), "picture" if task == "colorize" else task)
            scores = ((scoring.score(truth, outputs), ms) for outputs, ms in results)
            table.append([(score[figure], score["flicker"], ms) for score, ms in scores])
            rows.append(row(folder.name, table[-1]))
        if len(table) > 1:
            rows.append(row(f"{task}, mean", np.mean(table, axis=0)))
    print(columns(rows))


def scoring_module(shared: Path):
    spec = importlib.util.spec_from_file_location("scoring", shared / "accuracy.py")
    spec.loader.exec_module(scoring := importlib.util.module_from_spec(spec))
    return scoring


def at_size(frames: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    return np.stack([cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in frames]) if size else frames


def each_way(model: torch.nn.Module, source: np.ndarray, kind: str):
    def timed(work: Callable[[], np.ndarray], earlier_ms: float = 0) -> tuple[np.ndarray, float]:
        began = time.process_time()
        return work(), earlier_ms + 1000 * (time.process_time() - began) / len(source)

    def live() -> np.ndarray:
        engine = sf.Deflicker(kind, lookahead=0)
        return np.stack([engine.push(*pair)[0] for pair in zip(source, alone, strict=True)])

    alone, model_ms = timed(lambda: sf.run(model, source, kind=kind, device="cpu"))
    yield alone, model_ms
    yield timed(lambda: sf.deflicker(source, alone, kind=kind), model_ms)
    yield timed(live, model_ms)
    yield timed(lambda: sf.run(model, source, kind=kind, every=4, smooth=0.8, device="cpu"))


def row(name: str, cells) -> list[str]:
    return [name, *(f"{accuracy:.1f}; {flicker:.1f}; {ms:.0f}" for accuracy, flicker, ms in cells)]


if __name__ == "__main__":
    typer.run(main)
