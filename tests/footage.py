"""Pictures and clips for tests, made and read without the product."""

import functools

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from skimage import data


@functools.cache
def photo(name="astronaut", height=128, width=160):
    resized = Image.fromarray(getattr(data, name)()).resize((width, height), Image.Resampling.LANCZOS)
    return np.asarray(resized, np.float32) / 255


def panning(count, name="astronaut", height=64, width=96, step=(0.4, 1.3)):
    """(T, H, W, 3): a window that slides over a photograph by `step` (down, right) pixels a frame."""
    scene = photo(name, height + int(count * step[0]) + 24, width + int(count * step[1]) + 24)
    splines = [ndimage.spline_filter(plane, output=np.float64) for plane in np.moveaxis(scene, 2, 0)]
    places = np.mgrid[:height, :width][:, None] + 8 + np.multiply.outer(step, np.arange(count))[..., None, None]
    planes = [ndimage.map_coordinates(spline, places, np.float32, prefilter=False) for spline in splines]
    return np.stack(planes, -1).clip(0, 1)


def write_image(path, pixels):
    Image.fromarray((np.clip(pixels, 0, 1).squeeze() * 255).round().astype(np.uint8)).save(path)
    return path


def write_frames(folder, frames):
    folder.mkdir(exist_ok=True)
    for index, frame in enumerate(frames):
        write_image(folder / f"{index:03}.png", frame)
    return folder


def read_frames(folder):
    return np.stack([np.asarray(Image.open(path), np.float32) / 255 for path in sorted(folder.glob("*.png"))])


def as_tensor(frames):
    return torch.from_numpy(np.array(frames, np.float32, ndmin=4)).permute(0, 3, 1, 2)


def psnr(a, b):
    return -10 * np.log10(np.mean((np.asarray(a) - np.asarray(b)) ** 2) + 1e-12)
