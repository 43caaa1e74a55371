"""A fingerprint changes with all that decides a model's output, and with nothing else."""

import importlib
import shutil
import sys
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn

import steadyframe as sf
from steadyframe.models.identity import CODE, fingerprint_code, fingerprint_the_rest, fingerprint_weights
from steadyframe.models.load import copy_of

HELPERS = """
LIFT = 0.01
def soften(x): return 0.9 * x + LIFT
def sharpen(x): return 1.1 * x
def unused(x): return 5 * x
"""
NET = """
import dataclasses, functools, torch
import their_helpers
from their_helpers import soften

GAIN = 0.5
STEPS = {"first", "second", "third"}
UNUSED = 1

@dataclasses.dataclass(slots=True)
class Tone:
    gamma: float = 1.25

def scaling(by):
    return lambda x: x * by

def outside():
    layer = torch.nn.Conv2d(3, 3, 1, bias=False)
    torch.nn.init.constant_(layer.weight, 0.31)
    return lambda x: layer(x)

class Net(torch.nn.Module):
    POWER = 2

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(0.7))
        self.register_buffer("offset", torch.tensor(0.02), persistent=False)
        self.tint, self.mix, self.tone = torch.tensor(0.97), 0.3, Tone()
        self.scale, self.squash, self.outside = scaling(0.8), torch.tanh, outside()
        self.clip = functools.partial(torch.clamp, max=0.95)
        self.leak = torch.nn.LeakyReLU(0.2)
        self.register_forward_hook(lambda module, inputs, output: output * 0.99)

    @torch.no_grad()
    def forward(self, x, floor=0.03):
        '''A docstring.'''
        x = their_helpers.sharpen(soften(x)) * GAIN * self.weight * self.tint + self.offset + floor  # a comment
        x = sum(x * 0.33 for step in STEPS if step in {"first", "second", "third"})
        return self.clip(self.leak(self.squash(self.scale(self.outside(x))))) ** self.POWER * self.mix * self.tone.gamma
"""
MATTER = {
    "a constant in the code": ("0.33", "0.34"),
    "an operation": ("+ floor", "- floor"),
    "a default": ("floor=0.03", "floor=0.04"),
    "a global": ("GAIN = 0.5", "GAIN = 0.6"),
    "a set": ('STEPS = {"first", ', "STEPS = {"),
    "a helper in another file": ("0.9 * x", "0.8 * x"),
    "a helper reached through its module": ("1.1 * x", "1.2 * x"),
    "a helper's global": ("LIFT = 0.01", "LIFT = 0.02"),
    "an attribute of the class": ("POWER = 2", "POWER = 3"),
}
# Made in memory, since an edit to `__init__` would show in its code.
CHANGES = {
    "an attribute": lambda net: setattr(net, "mix", 0.4),
    "an attribute in a slot": lambda net: setattr(net.tone, "gamma", 1.5),
    "a library's layer": lambda net: setattr(net.leak, "negative_slope", 0.1),
    "a built-in function": lambda net: setattr(net, "squash", torch.sigmoid),
    "a partial": lambda net: net.clip.keywords.update(max=0.9),
    "a closure": lambda net: setattr(net.scale.__closure__[0], "cell_contents", 0.7),
    "the weights of a layer in a closure": lambda net: net.outside.__closure__[0].cell_contents.weight.data.add_(1),
    "a plain tensor": lambda net: net.tint.add_(1),
    "a buffer": lambda net: net.offset.add_(1),
    "a weight": lambda net: net.weight.data.add_(1),
    "a new hook": lambda net: net.leak.register_forward_pre_hook(lambda layer, inputs: -inputs[0]),
    "no hook": lambda net: net._forward_hooks.clear(),
}
DO_NOT_MATTER = {
    "nothing": ("", ""),
    "a comment": ("# a comment", "# another\n\n        # and more"),
    "a docstring": ("A docstring.", "Other words."),
    "an unused global": ("UNUSED = 1", "UNUSED = 2\ndef more(): pass"),
    "an unused helper": ("5 * x", "6 * x"),
}


def identity(model):
    return {"model": fingerprint_weights(model), **fingerprint_the_rest(model)}


@pytest.fixture
def built(tmp_path_factory, monkeypatch):
    """Loads the project with one edit, from a new folder."""

    def build(old="", new=""):
        assert old in NET + HELPERS
        folder = tmp_path_factory.mktemp("project")
        for name, text in {"net.py": NET, "their_helpers.py": HELPERS}.items():
            (folder / name).write_text(text.replace(old, new))
        sys.modules.pop("their_helpers", None)
        importlib.invalidate_caches()
        return sf.load(f"{folder}/net.py:Net")

    monkeypatch.setattr(sys, "path", list(sys.path))
    yield build
    sys.modules.pop("their_helpers", None)


@pytest.mark.parametrize("edit", MATTER)
def test_an_edit_that_changes_the_output_changes_the_fingerprint(edit, built):
    assert identity(built()) != identity(built(*MATTER[edit]))


@pytest.mark.parametrize("edit", DO_NOT_MATTER)
def test_other_edits_and_another_folder_do_not(edit, built):
    assert identity(built()) == identity(built(*DO_NOT_MATTER[edit]))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_memory_counts_and_a_copy_does_not(change, built):
    model = built()
    before, copy = identity(model), copy_of(model)
    copy(torch.rand(1, 3, 16, 16))
    assert identity(copy) == before
    CHANGES[change](copy.network)
    assert identity(copy) != before


class Graph(nn.Module):
    def __init__(self, gain=0.5, mode="nearest", tint=0.9):
        super().__init__()
        self.gain, self.tint = gain, torch.tensor([tint])
        self.resize = nn.Upsample(scale_factor=2.0, mode=mode)
        self.weight = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return torch.add(self.resize(x) * self.weight, self.tint, alpha=self.gain)


def graph_file(folder, how, **settings):
    folder.mkdir(exist_ok=True)
    network, image = Graph(**settings).eval(), torch.rand(1, 3, 32, 32)
    if how == "pt2":
        torch.export.save(torch.export.export(network, (image,)), folder / "m.pt2")
        return folder / "m.pt2"
    with warnings.catch_warnings(action="ignore"):
        (torch.jit.trace(network, image) if how == "traced" else torch.jit.script(network)).save(folder / f"{how}.pt")
    return folder / f"{how}.pt"


@pytest.mark.parametrize("how", ["scripted", "traced", "pt2"])
def test_a_stored_graph_counts(how, tmp_path):
    settings = [{}, {}, {"gain": 0.6}, {"mode": "bilinear"}, {"tint": 0.8}]
    models = [sf.load(graph_file(tmp_path / str(number), how, **one)) for number, one in enumerate(settings)]
    first, again, *others = map(identity, models)
    assert first == again == identity(copy_of(models[0]))
    assert [other == first for other in others] == [False] * 3


def onnx_file(folder, operation="Mul", gain=0.5):
    folder.mkdir(exist_ok=True)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "h", "w"])] for name in "xy"]
    weight = onnx.numpy_helper.from_array(np.full((3, 1, 1), gain, np.float32), "w")
    graph = helper.make_graph([helper.make_node(operation, ["x", "w"], ["y"])], "test", *ends, [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    return folder / "m.onnx"


def test_an_onnx_graph_and_its_external_data_count(tmp_path):
    first = onnx_file(tmp_path / "first")
    moved, other_data = (
        shutil.copytree(first.parent, tmp_path / "moved") / first.name,
        onnx_file(tmp_path / "b", gain=1),
    )
    assert other_data.read_bytes() == first.read_bytes()
    found = [identity(sf.load(path)) for path in (first, moved, other_data, onnx_file(tmp_path / "c", "Add"))]
    assert [one == found[0] for one in found] == [True, True, False, False]


def identities(names):
    return [identity(sf.load(name)) for name in names]


def test_another_process_finds_the_same(built, tmp_path, elsewhere):
    names = [built().origin, graph_file(tmp_path, "scripted"), graph_file(tmp_path, "traced"), onnx_file(tmp_path)]
    assert elsewhere(identities, names) == identities(names)


def test_what_a_function_notes_as_it_runs_is_not_a_setting():
    calls, cache, count, settings = [], {}, 0, {"gain": 2}

    class Counting:
        def __init__(self):
            self.count, self.seen, self.lift = 0, [], 1

        def __call__(self, x):
            self.count += 1
            self.seen.append(x)
            return x + self.lift

    lift = Counting()

    def function(x):
        nonlocal count
        count += 1
        calls.append(x)
        cache[x] = lift(x) * settings["gain"]
        return cache[x]

    found = [fingerprint_code(function)]
    for change in (lambda: function(1), lambda: settings.update(gain=3), lambda: setattr(lift, "lift", 2)):
        change()
        found.append(fingerprint_code(function))
    assert found[0] == found[1] != found[2] != found[3]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="each Python compiles differently")
def test_a_stored_name_keeps_its_meaning():
    """If this fails, stopped jobs would be refused. Raise the number in `identity.CODE`, and then renew this."""
    exec(HELPERS, names := {"__name__": "notebook"})
    found = fingerprint_code([names["soften"], nn.Identity()])
    assert (CODE, found[:12]) == ("code by method 2 in Python 3.11", "946f5adaae75")
