"""The least data that each experiment takes, written into a folder."""

import cv2
import numpy as np

from tests.footage import panning, photo, write_frames


def write_colorization(folder):
    write_frames(folder / "train", [photo("coffee"), photo("rocket")])
    write_frames(folder / "test", panning(5))


def write_hdr(folder):
    for name in ("coffee", "rocket", "astronaut"):
        cv2.imwrite(str(folder / f"{name}.hdr"), np.exp(6 * photo(name) - 3))


def write_cifar(folder):
    for name in ("data_batch_1", "test_batch"):
        records = np.random.default_rng(0).integers(0, 256, (20, 3073), np.uint8)
        records[:, 0] %= 10
        records.tofile(folder / f"{name}.bin")


def write_gestures(folder):
    for person in ("Set1", "Set2"):
        for label in range(2):
            (folder / person / f"{label:04}").mkdir(parents=True)
            write_frames(folder / person / f"{label:04}" / "0000", panning(4 + label, step=(label, 1 - label)))


def write_digits(folder, count=20):
    images = np.random.default_rng(0).integers(0, 256, (count, 28, 28), np.uint8)
    np.savez(folder / "digits.npz", images=images, labels=np.arange(count) * 10 // count)


def write_membranes(folder):
    """Dark stripes over a quarter of each slice, under noise."""
    membrane = np.broadcast_to(np.arange(192) % 32 < 8, (3, 192, 192))
    images = (np.random.default_rng(0).integers(64, 256, membrane.shape) - 64 * membrane).astype(np.uint8)
    np.savez_compressed(folder / "slices.npz", images=images, membrane=membrane)
