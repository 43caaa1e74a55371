"""The manual's examples run, in a folder that holds the files they name, and what it names exists."""

import inspect
import operator
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch

import steadyframe as sf
from steadyframe import baselines, steerable
from steadyframe.demo.network import WEIGHTS, Glass
from steadyframe.models.hub import resnet18_weights
from steadyframe.training.loop import TrainingRun
from tests import networks
from tests.commands import steadyframe
from tests.ffmpeg import ffmpeg, needs_ffmpeg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE, PACKAGES = ROOT / "docs/python.md", (sf, steerable, baselines)
# These start processes, read a pipe or train at length. They have tests of their own, and here only parse.
ONLY_PARSED = {"demo", "reproduce", "--devices", "--scheduler", "-"}
NET = """
from tests.maps import Depth, Matte
from tests.networks import Aliasing as Net

def darken(images):
    return images * 0.8
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in re.split(r"[|\n]", block))
    return [words[1:] for words in lines if words[:1] == ["steadyframe"]]


def pages_with(examples):
    return pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def has_resnet18():
    try:
        return bool(resnet18_weights())
    except sf.SteadyframeError:
        return False


@pytest.fixture
def users_folder(tmp_path, monkeypatch, small_photos, clip, has_resnet18):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(TrainingRun, "_done", property(lambda self: self.position.step / 2))
    monkeypatch.setattr("steadyframe.training.loop.find_rate", lambda *_: 1e-3)
    if not has_resnet18:  # the examples still run, without the style term
        monkeypatch.setattr("steadyframe.training.step.resnet18_weights", dict)
        monkeypatch.setattr("steadyframe.training.step.StyleLoss", lambda *_: None)
    Path("net.py").write_text(NET)
    torch.save(networks.Aliasing().state_dict(), "weights.pth")
    sf.save(sf.load(Glass(), weights=WEIGHTS), "before.pth")
    for name in ("photos", "targets"):
        shutil.copytree(small_photos, name)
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


@pages_with(Path.exists)
def test_the_source_files_that_it_names_exist(page):
    for name in re.findall(r"[`\s](\w+(?:/\w+)+\.py)\b", page.read_text()):
        assert (ROOT / name).exists() or (ROOT / "src/steadyframe" / name).exists(), name


def test_the_table_of_the_papers_has_every_equation():
    for paper, count in zip((ROOT / "docs/papers.md").read_text().split("\n## ")[1:], (7, 16), strict=True):
        parts = " ".join(re.findall(r"^\|(.*?)\|", paper, re.MULTILINE))
        found = re.findall(r"equations? (\d+)(?: (to|and) (\d+))?", parts, re.IGNORECASE)
        spans = (range(int(a), int(b) + 1) if word == "to" else (int(a), int(b or a)) for a, word, b in found)
        assert set().union(*spans) == set(range(1, count + 1))


def signature_of(name):
    """Without annotations, and with defaults as one would type them."""
    package = next(one for one in PACKAGES if name.partition(".")[0] in one.__all__)
    parameters = inspect.signature(operator.attrgetter(name)(package)).parameters.values()
    text = str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"]))
    return re.sub(r"<function (\w+) at \w+>", r"\1", text).replace(repr(sf.Motion()), "Motion()")


def documented_signatures():
    listed = re.findall(r"^([\w.]+)(\(.*?\))$", "".join(blocks(REFERENCE, "text")), re.DOTALL | re.MULTILINE)
    return {name: " ".join(signature.split()) for name, signature in listed}


def test_the_reference_gives_the_signature_of_every_public_name():
    documented = documented_signatures()
    public = {name for package in PACKAGES for name in package.__all__} - {"SteadyframeError", "SteadyframeWarning"}
    assert documented == {name: signature_of(name) for name in public | set(documented)}


def test_the_reference_explains_every_argument_of_the_top_level():
    prose = re.sub(r"```.*?```", "", REFERENCE.read_text(), flags=re.DOTALL)
    signatures = (text for name, text in documented_signatures().items() if name.partition(".")[0] in sf.__all__)
    arguments = {name for text in signatures for name in re.findall(r"[( ]([a-z_]+)[=,)]", text)}
    assert "lookahead" in arguments
    assert not arguments - set(re.findall(r"`(\w+)`", prose))
