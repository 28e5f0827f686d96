"""Li and Marlin's figures: completions, samples, and why the encoder must be stochastic.

    python examples/images.py [IMAGES]

IMAGES is an idx file or a directory of images. The default is scikit-learn's small digits.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import uneven

IMAGE_COUNT = 16  # The first images are shown, without selection.
COLORMAP = plt.colormaps["gray"].with_extremes(bad="steelblue")
MISSING_FRACTIONS = (0, 0.5, 0.8, 0.95)


def plot_image_rows(rows):
    """Plot a strip of images for each title in `rows`. Missing pixels are blue."""
    figure, axes_grid = plt.subplots(
        len(rows), figsize=(10, 0.58 * len(rows)), layout="constrained"
    )
    for axes, (title, images) in zip(axes_grid, rows.items(), strict=True):
        strip = np.hstack(images[:IMAGE_COUNT])
        if strip.ndim == 3:
            strip = np.where(np.isnan(strip), COLORMAP(np.nan)[:3], strip)
        axes.imshow(strip, COLORMAP, vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(title, rotation=0, ha="right", va="center")
    return figure


def compute_completions(model, observed):
    """Return each image's point estimate, three posterior draws, and samples from the prior."""
    imputation = model.impute(observed[:IMAGE_COUNT])
    draws = {f"draw {index + 1}": images for index, images in enumerate(imputation.draw(3))}
    return {
        "estimate": imputation.to_array(),
        **draws,
        "samples": model.sample(IMAGE_COUNT).to_array(),
    }


def plot_posteriors(model, images):
    """Plot the 2-D latent posteriors, which widen as the missing fraction increases."""
    figure, axes_grid = plt.subplots(
        2, 4, figsize=(10, 4.4), height_ratios=(1, 3), layout="constrained"
    )
    embeddings = model.transform(images[:2000])
    for (image_axes, latent_axes), fraction in zip(axes_grid.T, MISSING_FRACTIONS, strict=True):
        observed = uneven.hide(images[:3], fraction, "square")
        image_axes.imshow(np.hstack(observed.to_array()), COLORMAP, vmin=0, vmax=1)
        image_axes.set(title=f"{fraction:.0%} hidden", xticks=[], yticks=[])
        latent_axes.plot(*embeddings.T, ".", color="0.85", markersize=2, label="complete images")
        for index, draws in enumerate(model.draw_latents(observed, 200).swapaxes(0, 1)):
            latent_axes.plot(*draws.T, ".", markersize=3, label=f"draws for image {index + 1}")
        latent_axes.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5), xlabel="$z_1$", aspect="equal")
    axes_grid[1, 0].set_ylabel("$z_2$")
    legend = latent_axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False, markerscale=3)
    return figure


def fit_two_latent_model(images, **settings):
    """Fit a PVAE with two latents on images with each of MISSING_FRACTIONS."""
    subsets = [
        uneven.hide(images[index::4], fraction, "square", random_state=index).to_array()
        for index, fraction in enumerate(MISSING_FRACTIONS)
    ]
    mixed = uneven.SeriesSet.from_arrays(np.concatenate(subsets), layout="images")
    return uneven.PVAE(n_latents=2, prior_weight=1, hidden_share=0, **settings).fit(mixed)


def main(path=None, **settings):
    if path is None:
        images = uneven.SeriesSet.from_arrays(load_digits().images / 16, layout="images")
    else:
        images = uneven.read(path)
    incomplete = uneven.hide(images, 0.6, "dropout")
    model = uneven.PVAE(**settings).fit(incomplete[IMAGE_COUNT:])
    input_rows = {
        "true": images[:IMAGE_COUNT].to_array(),
        "observed": incomplete[:IMAGE_COUNT].to_array(),
    }
    plot_image_rows(input_rows | compute_completions(model, incomplete)).savefig("completions.png")
    plot_posteriors(fit_two_latent_model(images, **settings), images).savefig("posteriors.png")
    print("Wrote completions.png and posteriors.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
