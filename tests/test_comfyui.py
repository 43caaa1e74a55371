"""The nodes, under a stand-in for the host. With COMFYUI set to a real one, the example workflow runs there too."""

import importlib.metadata
import json
import os
import re
import socket
import subprocess
import sys
import time
import types
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import torch

import comfyui
import steadyframe as sf
from tests.ffmpeg import decode, encode
from tests.filtering import gain_db, pumping, toned
from tests.footage import panning

PACK = Path(comfyui.__file__).parent
WORKFLOW = json.loads((PACK / "example_workflows/deflicker.json").read_text())
SOURCE = panning(12)
TRUTH = toned(SOURCE)
IMAGES = pumping(TRUTH).clip(0, 1).astype(np.float32)
MASKS = (pumping(SOURCE, 0.1).mean(3) > 0.5).astype(np.float32)


class Interrupted(Exception):
    pass


@pytest.fixture
def host(monkeypatch):
    """What its bar has shown, and the value at which the user interrupts."""
    state = types.SimpleNamespace(shown=[], interrupt_at=None)

    class ProgressBar:
        def __init__(self, total):
            self.total = total

        def update_absolute(self, value):
            state.shown.append(value / self.total)
            if value == state.interrupt_at:
                raise Interrupted

    monkeypatch.setitem(sys.modules, "comfy.utils", types.SimpleNamespace(ProgressBar=ProgressBar))
    return state


def execute(name, **inputs):
    """As the host does: by keyword, with every widget's default, and under inference mode."""
    node = comfyui.NODE_CLASS_MAPPINGS[name]
    declared = node.INPUT_TYPES()["required"] | node.INPUT_TYPES()["optional"]
    defaults = {name: about["default"] for name, (_, about) in declared.items() if "default" in about}
    assert set(inputs) <= set(declared)
    with torch.inference_mode():
        given = {name: torch.tensor(one) if isinstance(one, np.ndarray) else one for name, one in inputs.items()}
        (result,) = getattr(node(), node.FUNCTION)(**defaults | given)
    assert result.dtype == torch.float32
    return result.numpy()


@pytest.mark.parametrize("source", [SOURCE, None], ids=["with a source", "alone"])
def test_images_get_what_the_library_gives_and_the_bar_fills(host, source):
    result = execute("SteadyframeDeflicker", images=IMAGES, source=source)
    np.testing.assert_array_equal(result, sf.deflicker(source, IMAGES))
    assert gain_db(TRUTH, IMAGES, result) > 6
    assert host.shown == [count / 12 for count in range(1, 13)]


def test_masks_and_depth_keep_their_shape(host):
    result = execute("SteadyframeDeflickerMask", masks=MASKS, source=SOURCE)
    np.testing.assert_array_equal(result, sf.deflicker(SOURCE, MASKS, kind="matte"))
    assert execute("SteadyframeDeflickerMask", masks=MASKS[0]).shape == (1, 64, 96)
    depth = IMAGES[..., :1].repeat(3, 3)
    result = execute("SteadyframeDeflicker", images=depth, source=SOURCE, kind="depth")
    np.testing.assert_allclose(result[..., 2:], sf.deflicker(SOURCE, depth[..., :1], kind="depth"), atol=1e-3)


def test_keys_are_numbers_and_may_be_painted(host):
    result = execute("SteadyframeDeflicker", images=IMAGES, source=SOURCE, keys="2, 9")
    np.testing.assert_array_equal(result, sf.deflicker(SOURCE, IMAGES, key=[2, 9]))
    painted = TRUTH[[9, 2], :, :, ::-1].copy()
    result = execute("SteadyframeDeflicker", images=IMAGES, source=SOURCE, keys="9 2", painted=painted)
    np.testing.assert_allclose(result[[9, 2]], painted, atol=1 / 255)
    for mistake, words in [({"keys": "first"}, "frame numbers"), ({"painted": painted}, "one for each")]:
        with pytest.raises(sf.SteadyframeError, match=words):
            execute("SteadyframeDeflicker", images=IMAGES, **mistake)


def test_an_interruption_stops_the_work_and_reaches_the_host_intact(host):
    host.interrupt_at = 3
    with pytest.raises(Interrupted):
        execute("SteadyframeDeflicker", images=IMAGES)
    assert len(host.shown) == 3


@pytest.mark.parametrize("node", comfyui.NODE_CLASS_MAPPINGS.values())
def test_every_input_and_output_has_a_tooltip(node):
    assert all(about["tooltip"] for group in node.INPUT_TYPES().values() for _, about in group.values())
    assert len(node.OUTPUT_TOOLTIPS) == len(node.RETURN_TYPES)


def test_the_requirements_are_enough_for_the_filter_and_leave_torch_alone():
    listed = re.findall(r"^[\w-]+.*", (PACK / "requirements.txt").read_text(), re.MULTILINE)
    assert all(f'"{line}"' in (PACK.parent / "pyproject.toml").read_text() for line in listed)
    names, waiting = set(), [re.match(r"[\w-]+", line)[0] for line in listed]
    while waiting:
        names.add(name := waiting.pop().lower().replace("_", "-"))
        needs = (one for one in importlib.metadata.requires(name) or () if ";" not in one)
        waiting += [re.match(r"[\w-]+", one)[0] for one in needs]
    assert "torch" not in names
    owners = importlib.metadata.packages_distributions()
    absent = [top for top, found in owners.items() if not names & {one.lower().replace("_", "-") for one in found}]
    program = f"""
import sys
sys.modules.update(dict.fromkeys(set({absent}) - set(sys.modules) - {{"steadyframe", *sys.stdlib_module_names}}))
import numpy, steadyframe
frames = numpy.random.default_rng(0).random((3, 32, 32, 3))
steadyframe.deflicker(frames, frames / 2, key={{1: frames[1]}})
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif("COMFYUI" not in os.environ, reason="make test-comfyui runs this, in a real ComfyUI")
def test_the_example_workflow_in_a_real_host(tmp_path):
    for folder in ("custom_nodes", "input"):
        (tmp_path / folder).mkdir()
    (tmp_path / "custom_nodes/steadyframe").symlink_to(PACK)
    for name, frames in {"source": SOURCE, "processed": IMAGES, "truth": TRUTH}.items():
        encode(tmp_path / f"input/{name}.mp4", frames, "-pix_fmt yuv420p -crf 5")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--cpu --listen 127.0.0.1 --port {port} --disable-api-nodes --disable-auto-launch".split()
    command = [os.environ["COMFYUI_PYTHON"], "main.py", *options, "--base-directory", tmp_path]

    def ask(path, content=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", content and json.dumps(content).encode())
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def once_there(path):
        for _ in range(600):
            assert server.poll() is None, "ComfyUI has stopped"
            try:
                if found := ask(path):
                    return found
            except OSError:
                pass
            time.sleep(1)
        pytest.fail(f"ComfyUI gave no {path}")

    with subprocess.Popen(command, cwd=os.environ["COMFYUI"]) as server:
        try:
            job = ask("prompt", {"prompt": as_prompt(WORKFLOW, once_there("object_info"))})["prompt_id"]
            status = once_there(f"history/{job}")[job]["status"]
        finally:
            server.terminate()
    assert status["status_str"] == "success", status
    (result,) = (tmp_path / "output").glob("steady*.mp4")
    clips = decode(tmp_path / "input/truth.mp4"), decode(tmp_path / "input/processed.mp4"), decode(result)
    assert gain_db(*(clip.mean((1, 2)) for clip in clips)) > 6


def as_prompt(workflow, known_nodes):
    """What the host's page sends for a workflow: each node's inputs by name."""
    origins, prompt = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}, {}
    for node in workflow["nodes"]:
        declared = known_nodes[node["type"]]["input"]
        kinds = {
            name: about[0] for group in ("required", "optional") for name, about in declared.get(group, {}).items()
        }
        widgets = [name for name, kind in kinds.items() if kind not in ("IMAGE", "VIDEO", "AUDIO")]
        linked = {one["name"]: origins[one["link"]] for one in node["inputs"] if one["link"]}
        inputs = dict(zip(widgets, node["widgets_values"], strict=True)) | linked
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt
