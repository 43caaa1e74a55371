"""Models as MediaPipe and others ship them."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn
from torch.nn import functional as F

import steadyframe as sf
from tests import maps
from tests.footage import as_tensor, panning, psnr, read_frames
from tests.short_runs import stabilized

IMAGE = as_tensor(panning(2))


class OneSize(maps.Matte):
    def forward(self, x):
        return super().forward(x.view(-1, 3, 128, 128) if x.shape[2:] == (128, 128) else x[9])


def onnx_file(path, shape, kind, nodes, output_kind=None, **constants):
    tensors = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
    ends = [helper.make_tensor_value_info(*end) for end in [("x", kind, shape), ("y", output_kind or kind, None)]]
    graph = helper.make_graph(nodes, "test", ends[:1], ends[1:], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.UINT8])
@pytest.mark.parametrize("shape", [[1, "h", "w", 3], ["b", 144, 256, 3], [1, 3, 200, 200], [2, 3, "h", "w"]])
def test_an_onnx_identity_is_one_in_any_layout_type_and_size(shape, kind, clip, tmp_path):
    model = sf.load(onnx_file(tmp_path / "model.onnx", shape, kind, [helper.make_node("Identity", ["x"], ["y"])]))
    assert sf.run(model, clip, tmp_path / "out").kind == "picture"
    assert psnr(read_frames(tmp_path / "out"), read_frames(clip)) > (50 if "h" in shape else 27)


def test_bytes_in_and_a_matte_out_need_no_option(clip, tmp_path):
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["grey"], axes=[3]),
        helper.make_node("Sub", ["grey", "middle"], ["score"]),
        helper.make_node("Sigmoid", ["score"], ["y"]),
    ]
    path = onnx_file(
        tmp_path / "m.onnx", [1, 256, 256, 3], TensorProto.UINT8, nodes, TensorProto.FLOAT, middle=np.float32([128])
    )
    assert sf.run(sf.load(path), clip, tmp_path / "out").kind == "matte"
    assert np.mean((read_frames(tmp_path / "out") > 0.5) == (read_frames(clip).mean(3) > 0.5)) > 0.96


def test_a_network_of_one_size_is_given_that_size_and_trains(photos):
    expected = F.interpolate(
        maps.Matte().eval()(F.interpolate(IMAGE, (128, 128), mode="bilinear")), (64, 96), mode="area"
    )
    assert (sf.load(OneSize())(IMAGE) - expected).abs().mean() < 0.03
    assert stabilized(OneSize(), photos, steps=20, crop_px=None, learning_rate=0.03)[1].verdict.startswith("Steadier")


def test_labels_of_one_size_are_enlarged_without_mixing():
    model = sf.load(maps.Then(maps.Labels(), lambda labels: F.interpolate(labels, (20, 20))))
    assert model(IMAGE).shape == (2, 1, 64, 96)
    assert model(IMAGE).unique().tolist() == [0, 15, 16]


def test_a_static_export_of_an_upscaler_keeps_its_factor(tmp_path):
    torch.export.save(
        torch.export.export(nn.Upsample(scale_factor=2), (torch.rand(1, 3, 72, 120),)), tmp_path / "m.pt2"
    )
    assert psnr(F.avg_pool2d(sf.load(tmp_path / "m.pt2")(IMAGE), 2), IMAGE) > 24
