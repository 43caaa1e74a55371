"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A model's file or folder, hf:ORG/NAME, or code as file.py:name: a factory, or a function of one image.",
    ),
]
Weights = Annotated[Path | None, Option(help="The weights for a factory's network.")]
Range = Annotated[str, Option("--range", metavar="RANGE", help="The values it takes: 0..1, 0..255 or -1..1.")]
OutputRange = Annotated[
    str | None, Option(metavar="RANGE", help="The values it gives, if they differ; 'linear' for HDR.")
]
Bgr = Annotated[bool, Option("--bgr", help="It takes and gives blue first.")]
OutputKey = Annotated[
    str | None, Option("--output", metavar="KEY", help="Its image's key or index in a dict or tuple.")
]
Normalize = Annotated[
    str | None, Option(metavar="MEAN/STD", help="Normalize its input: imagenet, or as in 0.5,0.5,0.5/0.2,0.2,0.2.")
]

Kind = Annotated[
    str | None,
    Option(help="What its output is: picture, light, depth, matte or classes. By default, found by probing."),
]

ClipOut = Annotated[
    str,
    Option(
        "--out",
        "-o",
        metavar="PATH",
        help="A video, a folder of frames (no suffix), or - for Y4M. {name} stands for each input's.",
    ),
]
Codec = Annotated[
    str | None,
    Option(
        help="h264, hevc, vp9, av1, prores, ffv1, or one in hardware such as hevc_nvenc. For a folder, dpx or tiff."
    ),
]
Quality = Annotated[int | None, Option(help="Constant rate factor, 0 (best) to 51. By default 15 to 18, by codec.")]
Cutout = Annotated[bool, Option("--cutout", help="Write the source, with the matte as its alpha.")]
DepthRange = Annotated[
    str | None,
    Option(metavar="LOW..HIGH", help="The depths that a video shows as black and white. By default, the clip's own."),
]
Start = Annotated[str | None, Option(metavar="TIME", help="Begin here, in seconds or HH:MM:SS.")]
End = Annotated[str | None, Option(metavar="TIME", help="Stop here, in seconds or HH:MM:SS.")]
Height = Annotated[int | None, Option(metavar="N", help="Scale the output to this height.")]
Fps = Annotated[float | None, Option(help="The rate of a folder of frames. By default 25.")]

Images = Annotated[list[Path], Argument(metavar="IMAGES_OR_CLIPS...", help="Folders, images or videos to train on.")]
Targets = Annotated[Path | None, Option(help="A folder of true outputs, named as the images are.")]
Degrade = Annotated[str | None, Option(metavar="FILE.py:FN", help="Make inputs from the images with this.")]
CropPx = Annotated[int | None, Option(help="The side of a training crop. By default, what suits the model.")]
Batch = Annotated[int | None, Option(help="Crops in a step, on each device. By default 4, or 2 whole frames.")]

ResultsOut = Annotated[Path, Option("--out", "-o", help="The results folder. A rerun adds what it lacks.")]
Workers = Annotated[int | None, Option(help="Share the work among this many local processes, with Dask.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Share the work among this Dask scheduler's workers.")]

DryRun = Annotated[bool, Option("--dry-run", help="Check everything, show the plan, and stop.")]
Report = Annotated[Path | None, Option(help="Also write an HTML report here.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1, mps or xpu. By default the best present.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def check_places(device: str | None, *inputs: Path | None) -> None:
    """The device's name and the inputs' paths, before seconds go into importing torch."""
    from steadyframe.media.inputs import check_exists
    from steadyframe.models.spec import check_device

    check_device(device)
    for path in filter(None, inputs):
        check_exists(path)
