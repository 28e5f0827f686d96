"""P-VAE and P-BiGAN on synthetic series. Sections: waves, times, figure."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from timing import measure_seconds, print_header, print_row

import uneven
from uneven import PVAE, PBiGAN
from uneven.data.synthetic.ward import synthetic_ward

FIGURE_DIRECTORY = Path(__file__).parent.parent / "docs/figures"
MODELS = {
    "`PVAE()`": PVAE(),
    "`PBiGAN()`": PBiGAN(),
    "`PBiGAN(autoencoding_weight=0)`": PBiGAN(autoencoding_weight=0),
}


def summarize_sinusoids(curves, times):
    """Format each channel's median angular frequency (of the best-fit sinusoid) and amplitude."""
    frequencies = np.arange(4, 40, 0.1)
    angles = frequencies[:, None] * times
    bases = np.linalg.qr(np.stack([np.sin(angles), np.cos(angles)], 2)).Q
    powers = np.square(np.einsum("ftk,stc->sfck", bases, curves, optimize=True)).sum(3)
    estimates = frequencies[powers.argmax(1)], np.ptp(curves, axis=1) / 2
    return [
        ", ".join(f"{value:.{precision}f}" for value in np.median(values, 0))
        for values, precision in zip(estimates, (1, 2), strict=True)
    ]


def save_waves_figure(name, model, observed, target, samples):
    figure, grid = plt.subplots(
        3, 6, figsize=(13, 4.5), sharex=True, sharey=True, layout="constrained"
    )
    times = target[0].times
    for index in range(3):
        table = model.impute(observed[index], at=times).to_frame()
        for channel, label in enumerate(observed.channels):
            axes, curve = grid[channel, index], table.filter(channel=label)
            axes.fill_between(times, curve["lower"], curve["upper"], alpha=0.25, linewidth=0)
            axes.plot(times, curve["value"], label="imputed")
            axes.plot(times, target[index].to_array()[0, :, channel], "k:", label="true")
            points = observed[index].to_frame().filter(channel=label)
            axes.plot(points["time"], points["value"], "k.", label="observed")
            grid[channel, 3 + index].plot(times, samples[index, :, channel], "C1")
            grid[channel, 0].set_ylabel(label)
        grid[0, index].set_title(f"New series {index + 1}")
        grid[0, 3 + index].set_title(f"Sample {index + 1}")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(FIGURE_DIRECTORY / f"waves-{name}.png", dpi=75)


def benchmark_waves():
    train = uneven.synthetic_waves(10_000)[0]
    observed, target = uneven.synthetic_waves(2_000, random_state=1)
    times, curves = target[0].times, target.to_array()
    print_header(
        "Model", "Seconds", "RMSE, whole curves", "RMSE, observed", "Frequencies", "Amplitudes"
    )
    print_row(
        "The truth; RMSE of 0", "", f"{curves.std():.3f}", "", *summarize_sinusoids(curves, times)
    )
    # Offset the times, because impute returns observed values unchanged.
    query_points = observed.to_frame().with_columns(pl.col("time") + 1e-6)
    for name, model in MODELS.items():
        fit_seconds = measure_seconds(lambda: model.fit(train))  # noqa: B023
        errors = (
            model.impute(observed, at=times).to_array() - curves,
            model.impute(observed, at=query_points).to_frame()["value"].to_numpy()
            - observed.values,
        )
        samples = model.sample(1000, at=times, noise=False).to_array()
        rmse = (f"{np.sqrt(np.mean(np.square(error))):.3f}" for error in errors)
        print_row(name, f"{fit_seconds:.0f}", *rmse, *summarize_sinusoids(samples, times))
        if name.endswith("()`"):
            save_waves_figure(type(model).__name__.lower(), model, observed, target, samples)


def summarize_level_and_count(data):
    table = data.to_frame().group_by("id").agg(pl.col("value").mean(), pl.len())
    return f"{np.corrcoef(table['value'], table['len'])[0, 1]:.3f}", f"{data.counts.mean():.1f}"


def benchmark_informative_times():
    """Evaluate on linear trends whose sampling rate increases with the value."""
    rng, times, values = np.random.default_rng(0), [], []
    for level, slope in rng.normal(size=(4000, 2)):
        candidate_times = np.sort(rng.random(rng.poisson(400)))
        latent_values = level + slope * (candidate_times - 0.5)
        is_accepted = rng.random(len(candidate_times)) < 15 * np.exp(0.4 * latent_values) / 400
        times.append(candidate_times[is_accepted])
        values.append(rng.normal(latent_values[is_accepted], 0.2))
    data = uneven.SeriesSet.from_arrays(values, times)
    print_header("Series", "Correlation of level and count", "Mean count")
    print_row("Training", *summarize_level_and_count(data))
    print_row("Sampled", *summarize_level_and_count(PVAE(model_times=True).fit(data).sample(4000)))


def save_docs_figure():
    model = PVAE().fit(uneven.read(synthetic_ward(1000), time_unit="h"))
    sample = uneven.read(synthetic_ward(1, seed=9), like=model)
    uneven.plot_imputation(model, sample).savefig(FIGURE_DIRECTORY / "imputation.png", dpi=80)


SECTIONS = {
    "waves": benchmark_waves,
    "times": benchmark_informative_times,
    "figure": save_docs_figure,
}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()
