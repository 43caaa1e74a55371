import types
import warnings

import onnxruntime
import torch

import steadyframe as sf
from tests.networks import Gain


def test_onnx_runtime_is_given_the_gpu_that_the_images_are_on(tmp_path, monkeypatch):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Gain(0.5), (torch.rand(1, 3, 32, 32),), tmp_path / "gain.onnx", dynamo=False)
    asked, real = [], onnxruntime.InferenceSession

    def session(path, options, providers):
        asked.append(providers[0])
        if len(providers) == 1:
            return real(path, options, providers)
        return types.SimpleNamespace(get_providers=lambda: ["CUDAExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    sf.load(tmp_path / "gain.onnx").network._session_for(torch.device("cuda:1"))
    assert asked == ["CPUExecutionProvider", ("CUDAExecutionProvider", {"device_id": 1})]
