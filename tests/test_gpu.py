"""Training on a GPU. Skipped if CUDA is unavailable."""

import numpy as np
import pytest
import torch
from samples import irregular

import uneven
from uneven.core import registry
from uneven.models.baselines import create_model
from uneven.nn import ContinuousConv, KernelSmoother, ObservationBatch
from uneven.nn.training.trainer import use_torch_seed

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

TRAIN, TEST = irregular(80), irregular(40, seed=5)
GPU_MODEL_NAMES = [
    name
    for name in (*registry.MODELS, *registry.BASELINES)
    if "device" in create_model(name).get_params()
]


@pytest.mark.parametrize("name", GPU_MODEL_NAMES)
def test_model_trains_on_gpu_and_reloads(name, tmp_path):
    model = create_model(name).set_params(device="cuda", max_epochs=20)
    rng_state = torch.cuda.get_rng_state()
    model.fit(TRAIN, TRAIN.labels).save(tmp_path / "saved.uneven")
    assert torch.equal(torch.cuda.get_rng_state(), rng_state)
    scores = uneven.evaluate(uneven.load(tmp_path / "saved.uneven"), TEST, n_resamples=1)["scores"]
    if name == "imputer":
        assert scores["mae"]["value"] < scores["interpolation_mae"]["value"]
    else:
        assert scores["accuracy"]["value"] >= 0.85


def test_seed_determines_cuda_random_numbers():
    def sample_noise():
        with use_torch_seed(3):
            return torch.rand(5, device="cuda")

    torch.empty(0, device="cuda")
    assert torch.equal(sample_noise(), sample_noise())


def iter_outputs_and_gradients(compute, inputs):
    for device in ("cpu", "cuda"):
        device_inputs = inputs.detach().to(device).requires_grad_()
        outputs = compute(device_inputs, device)
        outputs.square().sum().backward()
        yield torch.cat([outputs.ravel(), device_inputs.grad.ravel()]).numpy(force=True)


def test_continuous_layers_match_cpu():
    batch = ObservationBatch.of(TRAIN)
    with use_torch_seed(0):
        layer, grid = ContinuousConv(3, 4), torch.randn(len(batch), 3, 128)

    def apply_layers(grid, device):
        device_batch = batch.to(device)
        values = KernelSmoother()(grid, device_batch)
        return layer.to(device)(
            ObservationBatch(values, device_batch.times, device_batch.channels, device_batch.counts)
        )

    np.testing.assert_allclose(*iter_outputs_and_gradients(apply_layers, grid), atol=1e-4)
