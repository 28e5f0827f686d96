"""GPU timings compared with the CPU and with pysdtw's CUDA kernel."""

from functools import partial

import numpy as np
import pysdtw
import torch
from timing import measure_warm_medians, print_header, print_row

import uneven

series = np.random.default_rng(0).normal(size=(1_000, 100, 8)).cumsum(1)
print_header("All pairs", "CPU, a second", "GPU, a second", "Largest relative gap")
for name in ("expected-alignment", "isea", "dtw", "soft-dtw", "gak"):
    jobs = {
        device: partial(uneven.pairwise, series, distance=name, device=device)
        for device in ("cpu", "cuda")
    }
    cpu_distances, gpu_distances = (job() for job in jobs.values())
    rates = (
        f"{len(series) ** 2 / 2 / duration:,.0f}"
        for duration in measure_warm_medians(jobs).values()
    )
    print_row(
        name, *rates, f"{np.abs(cpu_distances - gpu_distances).max() / cpu_distances.mean():.0e}"
    )


def run_forward_backward(loss, x, y):
    loss(x, y).sum().backward()
    torch.cuda.synchronize()


print_header("Soft-DTW forward and backward", "pysdtw", "Ours")
losses = {
    "pysdtw": pysdtw.SoftDTW(use_cuda=True),
    "uneven": uneven.nn.AlignmentLoss(uneven.SoftDTW(debias=False), "none"),
}
for shape in ((32, 100, 1), (128, 256, 8), (16, 1_000, 3)):
    x, y = (torch.randn(shape, device="cuda", requires_grad=True) for _ in range(2))
    times = measure_warm_medians(
        {key: partial(run_forward_backward, loss, x, y) for key, loss in losses.items()}
    )
    print_row(shape, f"{1e3 * times['pysdtw']:.2f} ms", f"{times['pysdtw'] / times['uneven']:.1f}×")

data = uneven.read(uneven.synthetic_ward(4_000), label="outcome")
print_header("A fit of one epoch", "CPU, seconds", "GPU, seconds")
for model_class in (uneven.MetricLearner, uneven.Imputer, uneven.PVAE, uneven.PBiGAN, uneven.GRUD):
    models = {device: model_class(max_epochs=1, device=device) for device in ("cpu", "cuda")}
    times = measure_warm_medians(
        {key: partial(model.fit, data, data.labels) for key, model in models.items()}
    )
    print_row(model_class.__name__, *(f"{duration:.2f}" for duration in times.values()))
