"""Tiny models with random weights, against transformers' own results. The hub is a server of the test's own."""

import hashlib
import http.server
import json
import pickle
import shutil
import threading

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from PIL import Image

import steadyframe as sf
from steadyframe.models.export import export
from steadyframe.models.identity import fingerprint_the_rest
from steadyframe.models.load import rebuilder
from tests.commands import steadyframe
from tests.footage import as_tensor, photo

transformers = pytest.importorskip("transformers")

NAMES = ["sky", "road", "<b>person</b>"]
COMMIT = "c" * 40


def depth_anything(**settings):
    backbone = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, out_indices=[1, 2], reshape_hidden_states=False
    )
    sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8, 8], "fusion_hidden_size": 8, "head_hidden_size": 8}
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone, reassemble_factors=[2, 1], initializer_range=0.2, **sizes
    )
    model = transformers.DepthAnythingForDepthEstimation(config)
    model.head.conv3.bias.data += 5
    usual = {"size": {"height": 70, "width": 70}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}
    return model, transformers.DPTImageProcessorPil(image_mean=[0.4, 0.5, 0.6], **usual | settings)


def segformer():
    blocks = {"depths": [1, 1], "sr_ratios": [2, 1], "hidden_sizes": [8, 8], "num_attention_heads": [1, 1]}
    blocks |= {"num_encoder_blocks": 2, "patch_sizes": [7, 3], "strides": [4, 2], "mlp_ratios": [1, 1]}
    config = transformers.SegformerConfig(
        **blocks, decoder_hidden_size=8, id2label=dict(enumerate(NAMES)), initializer_range=0.5
    )
    processor = transformers.SegformerImageProcessorPil(size={"height": 64, "width": 64})
    return transformers.SegformerForSemanticSegmentation(config), processor


def swin2sr():
    config = transformers.Swin2SRConfig(embed_dim=8, depths=[1], num_heads=[1], upsampler="pixelshuffledirect")
    return transformers.Swin2SRForImageSuperResolution(config), transformers.Swin2SRImageProcessorPil()


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder of saved folders."""
    root = tmp_path_factory.mktemp("models")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for build in (depth_anything, segformer, swin2sr):
            saved(root / build.__name__, *build())
    return root


@torch.no_grad()
def their_result(folder, picture):
    size = picture.size[::-1]
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    name = json.loads((folder / "config.json").read_text())["architectures"][0]
    outputs = getattr(transformers, name).from_pretrained(folder)(**processor(picture, return_tensors="pt"))
    if "Depth" in name:
        return processor.post_process_depth_estimation(outputs, [size])[0]["predicted_depth"][None]
    if "Segmentation" in name:
        return processor.post_process_semantic_segmentation(outputs, [size])[0]
    return outputs.reconstruction[0, :, : 2 * size[0], : 2 * size[1]]


def picture_of(*size):
    return Image.fromarray((photo("astronaut", *size) * 255).round().astype(np.uint8))


@pytest.mark.parametrize("name", ["depth_anything", "segformer", "swin2sr"])
def test_the_result_is_transformers_own_at_odd_sizes(name, models):
    model = sf.load(models / name)
    for picture in (picture_of(45, 83), picture_of(64, 33)):
        found, expected = model(as_tensor(np.asarray(picture) / 255))[0], their_result(models / name, picture)
        assert expected.float().std() > 0.01
        torch.testing.assert_close(found.argmax(0) if name == "segformer" else found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("change", ["a border", "a centre crop"])
def test_a_processor_that_pads_or_crops_still_lies_over_the_frame(change, tmp_path):
    padding = {"do_resize": False, "do_pad": True, "size_divisor": 56}
    model = sf.load(saved(tmp_path, *(depth_anything(**padding) if change == "a border" else segformer())))
    if change == "a centre crop":
        model.network.processor = transformers.MobileNetV2ImageProcessorPil(
            size={"shortest_edge": 80}, crop_size={"height": 64, "width": 64}
        )

    def passing_through(pixel_values, **_):
        return type("Output", (), {"predicted_depth": pixel_values[:, 1], "logits": pixel_values})()

    model.network.model.forward, image = passing_through, torch.zeros(1, 3, 60, 120)
    image[..., 10:20, 100:110] = 1
    output = model(image)[0, -1]
    rows, columns = (output > (output.min() + output.max()) / 2).nonzero().T.float()
    assert (rows.mean(), columns.mean()) == pytest.approx((14.5, 104.5), abs=0.6)


def test_the_kind_and_the_names_of_labels_come_from_its_files(models, clip, tmp_path):
    said = steadyframe("run", models / "segformer", clip, "-o", tmp_path / "out.mp4", "--smooth").out
    assert "The output is classes: " in said
    assert sum(name in said for name in NAMES) > 1
    sf.measure(models / "segformer", clip, frames=2, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "road" in page or "sky" in page
    assert NAMES[2] not in page
    assert sf.run(models / "depth_anything", clip, tmp_path / "depth", end=0.08).kind == "depth"


def test_trained_weights_are_a_folder_that_transformers_loads(models, photos, tmp_path):
    old, options = models / "depth_anything", {"steps": 2, "alpha": 0.9, "learning_rate": 0.01, "crop_px": 32}
    with pytest.raises(sf.SteadyframeError, match="saved as a folder"):
        sf.stabilize(old, photos, out=tmp_path / "steady.pth", **options)
    with pytest.raises(sf.SteadyframeError, match="overwrite the input"):
        sf.stabilize(old, photos, out=old, force=True, **options)
    steady, picture = sf.stabilize(old, photos, out=tmp_path / "steady", **options), picture_of(45, 83)
    new = their_result(tmp_path / "steady", picture)
    assert not torch.allclose(new, their_result(old, picture), atol=1e-3)
    for model in (steady, pickle.loads(pickle.dumps(rebuilder(steady)))()):
        torch.testing.assert_close(model(as_tensor(np.asarray(picture) / 255))[0], new, atol=1e-4, rtol=1e-4)


def test_only_its_weights_are_exported(models, tmp_path):
    model = sf.load(models / "swin2sr")
    assert export(model, tmp_path / "weights.safetensors").largest_difference == 0
    with pytest.raises(sf.SteadyframeError, match="Optimum"):
        export(model, tmp_path / "model.onnx")


def edited(models, folder, file="config.json", **changes):
    shutil.copytree(models / "segformer", folder)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return folder


def test_its_fingerprint_holds_its_settings_and_not_its_place(models, tmp_path):
    moved, other = (
        edited(models, tmp_path / "a"),
        edited(models, tmp_path / "b", "preprocessor_config.json", resample=3),
    )
    first, *others = (fingerprint_the_rest(sf.load(folder)) for folder in (models / "segformer", moved, other))
    assert [one == first for one in others] == [True, False]


@pytest.mark.parametrize("is_known", [False, True])
def test_code_that_comes_with_a_model_never_runs(is_known, models, tmp_path):
    own = {"auto_map": {"AutoConfig": "code.Config", "AutoModelForSemanticSegmentation": "code.Model"}}
    own |= {"attn_implementation": "some/kernel"} if is_known else {"model_type": "their_own"}
    folder = edited(models, tmp_path / "model", **own)
    (folder / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    if is_known:
        assert "/" not in sf.load(folder).network.model.config._attn_implementation
    else:
        with pytest.raises(sf.SteadyframeError, match="never runs"):
            sf.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "image processor too"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "transformers cannot load"),
        (lambda folder: shutil.copy(folder.parent / "other", folder / "model.safetensors"), "would be random"),
    ],
)
def test_a_folder_that_is_not_whole_is_explained(spoil, message, models, tmp_path):
    shutil.copy(models / "swin2sr" / "model.safetensors", tmp_path / "other")
    spoil(folder := edited(models, tmp_path / "model"))
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.load(folder)


@pytest.fixture
def hub(models, tmp_path, monkeypatch):
    """Serves `us/depth_anything` and `us/classifier`, and yields the files that were fetched."""
    edited(models, tmp_path / "classifier", architectures=["SegformerForImageClassification"])
    folders, fetched = {"us/depth_anything": models / "depth_anything", "us/classifier": tmp_path / "classifier"}, []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")[1:]
            name, (action, revision, *file) = "/".join(parts[:2]), parts[2:] or ["revision", "main"]
            if name not in folders:
                return self.answer(401, b"", {"X-Error-Code": "GatedRepo" if name == "us/gated" else "RepoNotFound"})
            if revision not in ("main", "v1", COMMIT):
                return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
            if action == "resolve":
                fetched.extend(file if self.command == "GET" else [])
                content = (folders[name] / file[0]).read_bytes()
                return self.answer(200, content, {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": COMMIT})
            files = list(folders[name].iterdir())
            tree = [{"type": "file", "path": one.name, "size": one.stat().st_size, "oid": "0" * 40} for one in files]
            info = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": one.name} for one in files]}
            return self.answer(200, json.dumps(tree if action == "tree" else info).encode(), {})

        do_HEAD = do_GET

        def answer(self, code, content, headers):
            self.send_response(code)
            for key, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield fetched
        server.shutdown()


def test_a_model_is_fetched_by_name_with_progress_and_then_needs_no_connection(
    hub, models, clip, tmp_path, monkeypatch
):
    reports, image = [], torch.rand(1, 3, 30, 50)
    model = sf.load("hf:us/depth_anything@v1", on_progress=reports.append)
    assert (reports[-1].task, reports[-1].done) == ("Downloading us/depth_anything", 1)
    assert model.origin == f"hf:us/depth_anything@{COMMIT}"
    torch.testing.assert_close(model(image), sf.load(models / "depth_anything")(image))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert steadyframe("measure", "hf:us/depth_anything@v1", clip, "--frames", 2, "--json").json["kind"] == "depth"
    with pytest.raises(sf.SteadyframeError, match=r"could not be fetched.*HF_HUB_CACHE"):
        sf.load("hf:us/classifier")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:us/gated", "is gated.*hf auth login"),
        ("hf:us/nothing", "has no model us/nothing"),
        ("hf:us/depth_anything@v9", "no revision v9"),
        ("hf:us/classifier", "is a SegformerForImageClassification, and not"),
        ("hf:depth", "hf:ORG/NAME"),
    ],
)
def test_a_name_that_will_not_do_is_explained_before_any_weights_come(name, message, hub):
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.load(name)
    assert "model.safetensors" not in hub
