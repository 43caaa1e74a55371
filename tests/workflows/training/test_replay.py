import contextlib
import itertools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import steadyframe as sf
from steadyframe.workflows.training.batches import Batch
from steadyframe.workflows.training.job import Job
from steadyframe.workflows.training.settings import Settings
from steadyframe.workflows.training.step import Stepper
from tests.networks import Aliasing, Colorizing, Upscaler
from tests.training import QUICK, stabilized

KINDS = {
    "default": (Aliasing, {}),
    "paper": (Aliasing, {"preset": "paper", "noise_sigma": (0.01, 0.04)}),
    "colorizer": (lambda: Colorizing(1, 1.0), {}),
    "upscaler": (Upscaler, {}),
}


class ReadsAValue(Aliasing):
    def forward(self, x):
        return super().forward(x / 255 if x.max() > 2 else x)


class CopiesAConstant(Aliasing):
    def forward(self, x):
        return super().forward(x) * torch.tensor([1, 0.9, 0.8]).to(x)[:, None, None]


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.overloadpacket.__name__)
        return func(*args, **kwargs or {})


def flat(model):
    return torch.cat([weight.detach().flatten().cpu() for weight in model.parameters()])


def trained(model, photos, options, *, replaying):
    """Steps that each have an alpha and a rate of their own."""
    job = Job(model, photos, Settings(steps=12, **QUICK, **options), device="cuda")
    take_step = Stepper(job.setup, job.fabric)
    if not replaying:
        take_step.replay = None
    with contextlib.closing(job.setup.batches(0, 0)) as batches:
        losses = [take_step(next(batches), step, 0.3 + step / 20, step / 12).total.item() for step in range(12)]
    return flat(job.setup.student) - flat(model), losses, take_step.replay


def assert_trains_as_without_replay(model, photos, options):
    change, losses, replay = trained(model, photos, options, replaying=True)
    usual_change, usual_losses, _ = trained(model, photos, options, replaying=False)
    assert losses == pytest.approx(usual_losses, rel=0.01)
    assert (change - usual_change).norm() < 0.05 * usual_change.norm()
    return replay


@pytest.mark.parametrize("kind", KINDS)
def test_replayed_steps_are_the_usual_steps(kind, gpu, photos):
    build, options = KINDS[kind]
    assert assert_trains_as_without_replay(build(), photos, options).recording


@pytest.mark.parametrize("build", [ReadsAValue, CopiesAConstant])
def test_a_model_that_waits_for_the_gpu_trains_without_a_graph(build, gpu, photos):
    assert not assert_trains_as_without_replay(build(), photos, {}).recording
    assert torch.cuda.get_sync_debug_mode() == 0


def test_a_degrade_function_runs_at_every_step(gpu, photos):
    def calls_in(steps):
        calls = itertools.count()
        stabilized(Aliasing(), photos, degrade=lambda y: y * (0.9 - next(calls) / 1000), steps=steps, device=gpu)
        return next(calls)

    assert calls_in(20) - calls_in(10) == 2 * 10


def test_a_stopped_run_resumes_on_a_gpu(gpu, photos, tmp_path):
    def stop_half_way(progress):
        if progress.done > 0.5:
            raise KeyboardInterrupt

    options = {"steps": 20, "alpha": 0.9, "device": gpu, **QUICK}
    with pytest.raises(KeyboardInterrupt):
        sf.stabilize(Aliasing(), photos, checkpoint=tmp_path / "run", on_progress=stop_half_way, **options)
    resumed, report = stabilized(Aliasing(), photos, checkpoint=tmp_path / "run", **options)
    whole, _ = stabilized(Aliasing(), photos, **options)
    assert report.resumed_at_step >= 10
    assert (flat(resumed) - flat(whole)).norm() < 0.05 * (flat(whole) - flat(Aliasing())).norm()


@pytest.mark.parametrize("kind", KINDS)
def test_our_own_part_of_a_step_never_waits_for_the_device(kind, photos):
    """One value read back, or one constant copied over, would cost every model its graph. A CPU can tell that too."""
    build, options = KINDS[kind]
    job = Job(build(), photos, Settings(steps=2, **QUICK, **options), device="cpu")
    take_step, images = Stepper(job.setup, job.fabric), torch.rand(2, 3, 48, 48)
    take_step(Batch(images, None), 0, 0.9, 0.5)
    with Operations() as operations:
        take_step(Batch(images, None), 1, 0.9, 0.5)
    assert "convolution_backward" in operations.names
    assert not operations.names & {"_local_scalar_dense", "lift_fresh", "nonzero"}
