import os
from pathlib import Path

import pytest
import torch

from steadyframe import SteadyframeError
from steadyframe.models.hub import resnet18_weights
from tests import networks
from tests.footage import panning, photo, write_frames, write_image

SHARED = Path(__file__).parents[2] / "shared"

# Tests run in parallel, a process to a core.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real models and footage are not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return "cuda"


@pytest.fixture(scope="session")
def resnet18():
    try:
        return resnet18_weights()
    except SteadyframeError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("astronaut", "chelsea", "coffee", "immunohistochemistry", "rocket"):
        write_image(folder / f"{name}.png", photo(name, 160, 200))
    return folder


@pytest.fixture(scope="session")
def small_photos(tmp_path_factory):
    """For runs whose quality is not judged."""
    folder = tmp_path_factory.mktemp("small_photos")
    for name in ("astronaut", "coffee", "rocket"):
        write_image(folder / f"{name}.png", photo(name, 64, 80))
    return folder


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """A folder of eight frames, 96x64."""
    return write_frames(tmp_path_factory.mktemp("clip"), panning(8))


@pytest.fixture(scope="session")
def aliasing(tmp_path_factory):
    """The command-line arguments for a small model that flickers."""
    weights = tmp_path_factory.mktemp("weights") / "aliasing.pth"
    torch.save(networks.Aliasing().state_dict(), weights)
    return [f"{networks.__file__}:Aliasing", "--weights", weights]
