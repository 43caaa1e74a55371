"""The manual's examples run, in a folder that holds the files they name, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch

from steadyframe.training import job
from steadyframe.training.settings import Settings
from tests import networks
from tests.commands import steadyframe
from tests.ffmpeg import ffmpeg, needs_ffmpeg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These start processes or train at length. They have tests of their own, so here they only have to parse.
ONLY_PARSED = {"demo", "reproduce", "--devices", "--scheduler"}
NET = """
from tests.maps import Depth, Matte
from tests.networks import Aliasing as Net

def darken(images):
    return images * 0.8
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["steadyframe"]]


def pages_with(examples):
    return pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)


@pytest.fixture
def users_folder(tmp_path, monkeypatch, photos, clip, resnet18):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Settings, "share_done", lambda self, step, seconds: step / 2)
    monkeypatch.setattr(job, "TRIAL_STEPS", 1)
    Path("net.py").write_text(NET)
    torch.save(networks.Aliasing().state_dict(), "weights.pth")
    for name in ("photos", "targets"):
        shutil.copytree(photos, name)
    for name in ("clip.mp4", "processed.mp4"):
        ffmpeg("-i", clip / "%03d.png", "-pix_fmt", "yuv420p", name)
    yield
    sys.modules.pop("net", None)


@needs_ffmpeg
@pages_with(commands)
@pytest.mark.usefixtures("users_folder")
def test_the_commands_succeed(page):
    if not any(words[0] == "stabilize" for words in commands(page)):
        shutil.copy("weights.pth", "steady.pth")
    for words in commands(page):
        finished = steadyframe(*words, *["--help"] * bool(ONLY_PARSED.intersection(words)))
        assert finished.code == 0, (words, finished.err)


@needs_ffmpeg
@pages_with(lambda page: blocks(page, "python"))
@pytest.mark.usefixtures("users_folder")
def test_the_python_runs(page):
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {})


@pages_with(Path.exists)
def test_the_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            assert re.search(rf"^#+ {heading.replace('-', '.')}$", target.read_text(), re.I | re.M), heading
