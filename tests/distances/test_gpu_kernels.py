"""GPU kernels match CPU kernels. Without a GPU, they run on Numba's CUDA simulator."""

import numpy as np
import pytest
import torch
from samples import irregular

import uneven
from uneven.core import devices
from uneven.distances.gpu import expected as gpu_expected
from uneven.distances.gpu import tables
from uneven.nn import AlignmentDistances, AlignmentLoss

DISTANCES = [
    uneven.DTW(),
    uneven.DTW(radius=1),
    uneven.SoftDTW(0.01),
    uneven.GAK(sigma=3),
    *(uneven.ExpectedAlignment((4, 6), cost) for cost in ("euclidean", "squared", "chebyshev")),
    uneven.ISEA((4, 6)),
    uneven.ISEA((4, 6), "manhattan", weight="rbf"),
]


@pytest.fixture
def run_on_cpu_and_gpu(monkeypatch):
    """Return a function that maps `compute(device)` to (GPU result, CPU result, transfers)."""

    def run_computation(compute):
        expected, transfers, to_device_float64 = compute("cpu"), [], tables.to_device_float64
        with monkeypatch.context() as patch:
            for module in (tables, gpu_expected):
                patch.setattr(
                    module,
                    "to_device_float64",
                    lambda *args: transfers.append(args) or to_device_float64(*args),
                )
            if torch.cuda.is_available():
                return compute("cuda"), expected, transfers
            patch.setattr(devices, "GPU_TYPES", ("cpu",))
            return compute(torch.device("cpu")), expected, transfers

    return run_computation


def make_random_walks(*lengths):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(length, 2)).cumsum(0) for length in lengths]


@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_gpu_pairwise_matches_cpu(distance, run_on_cpu_and_gpu):
    series = make_random_walks(5, 1, 3)
    actual, expected, transfers = run_on_cpu_and_gpu(
        lambda device: uneven.pairwise(series[:2], series, distance=distance, device=device)
    )
    assert actual.dtype == np.float32 and transfers
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("distance", [uneven.ExpectedAlignment(), uneven.ISEA()], ids=repr)
def test_gpu_nearest_matches_cpu_on_time_clock_in_chunks(distance, run_on_cpu_and_gpu, monkeypatch):
    monkeypatch.setattr(tables, "GPU_CELLS_PER_CHUNK", 20_000)
    data = irregular(12)
    actual, expected, transfers = run_on_cpu_and_gpu(
        lambda device: uneven.nearest(data[:5], data, 3, distance=distance, device=device)
    )
    assert transfers
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("distance", ["dtw", "lock-step"])
def test_gpu_preserves_small_distances_at_large_offset(distance, run_on_cpu_and_gpu):
    series = [
        walk + 1e7 * (index < 2) for index, walk in enumerate(make_random_walks(3, 3, 3, 3, 3))
    ]
    actual, expected, _ = run_on_cpu_and_gpu(
        lambda device: uneven.pairwise(series[:1], series, distance=distance, device=device)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def compute_outputs_and_gradients(compute, values, device):
    inputs = torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)
    outputs = compute(inputs)
    (outputs.ravel() * torch.arange(1, outputs.numel() + 1, device=device)).sum().backward()
    return torch.cat([outputs.ravel(), inputs.grad.ravel()]).numpy(force=True)


@pytest.mark.parametrize("cells_per_chunk", [10, 10**6])
@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_gpu_losses_and_gradients_match_cpu(
    distance, cells_per_chunk, run_on_cpu_and_gpu, monkeypatch
):
    monkeypatch.setattr(tables, "GPU_CELLS_PER_CHUNK", cells_per_chunk)

    def compute_loss(stacked_pairs):
        return AlignmentLoss(distance, "none")(*stacked_pairs.view(2, 2, 5, 2), [5, 2], [4, 3])

    actual, expected, transfers = run_on_cpu_and_gpu(
        lambda device: compute_outputs_and_gradients(compute_loss, make_random_walks(20)[0], device)
    )
    assert transfers
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_gpu_guided_dtw_matches_cpu(run_on_cpu_and_gpu):
    values, guide = make_random_walks(7, 7)

    def compute_matrix(frames):
        return AlignmentDistances("dtw")(frames, [4, 3], guide=torch.tensor(guide).to(frames))

    actual, expected, transfers = run_on_cpu_and_gpu(
        lambda device: compute_outputs_and_gradients(compute_matrix, values, device)
    )
    assert transfers
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", ["cuda:99", "unknown", 1.5])
def test_unavailable_device_raises_input_error(device):
    with pytest.raises(uneven.InputError, match="is not available on this machine"):
        uneven.pairwise(make_random_walks(3, 3), device=device)
