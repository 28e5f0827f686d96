"""Imputation of images and tables. Sections: dropout, square, posteriors, colour, tables."""

import runpy
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
from datasets import get_path
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from timing import format_mean_std, print_header, print_row
from torch import nn

import uneven
from uneven import MIWAE, PVAE, MisGAN, NeuralProcess, PartialVAE, PBiGAN, SeriesSet

ROOT = Path(__file__).parent.parent
EXAMPLE = runpy.run_path(str(ROOT / "examples/images.py"))


def time_fit(model, data):
    start_time = time.process_time()
    model.fit(data)
    return f"{time.process_time() - start_time:.0f}"


@cache
def load_mnist(split):
    return uneven.read(get_path("mnist"), split=split)


def to_image_tensor(images):
    return torch.tensor(images, dtype=torch.float32)[:, None]


@cache
def train_digit_classifier():
    """Train MisGAN's evaluation CNN (two convolutions, 50 hidden units) on complete images."""
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10)),
    )
    images, labels = (
        to_image_tensor(load_mnist("train").to_array()),
        torch.tensor(load_mnist("train").labels),
    )
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(3):
        for batch in torch.randperm(len(images)).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return network.requires_grad_(False)


def compute_frechet_distance(images, target):
    features, target_features = (
        train_digit_classifier()[:-2](to_image_tensor(image_set)).double().numpy()
        for image_set in (images, target)
    )
    covariance, target_covariance = np.cov(features.T), np.cov(target_features.T)
    sqrt_trace = np.sqrt(np.linalg.eigvals(covariance @ target_covariance).real.clip(min=0)).sum()
    return (
        np.square(features.mean(0) - target_features.mean(0)).sum()
        + np.trace(covariance + target_covariance)
        - 2 * sqrt_trace
    )


def compute_square_fraction(masks, side_length):
    """Return the fraction of `masks` with IoU >= 0.8 against some square of `side_length`."""
    windows = np.lib.stride_tricks.sliding_window_view(masks, (side_length, side_length), (1, 2))
    intersection = windows.sum((3, 4)).max((1, 2))
    return np.mean(intersection / (side_length**2 + masks.sum((1, 2)) - intersection) >= 0.8)


def benchmark_mnist(pattern):
    train = uneven.hide(load_mnist("train"), 0.9, pattern)
    test = uneven.hide(load_mnist("test"), 0.9, pattern, random_state=1)
    target, observed = load_mnist("test").to_array(), test.to_array()
    is_masked = np.isnan(observed)

    def print_scores(name, fit_seconds, completed, samples):
        error = np.sqrt(np.mean(np.square(completed - target)[is_masked]))
        accuracy = np.mean(
            train_digit_classifier()(to_image_tensor(completed)).argmax(1).numpy() == test.labels
        )
        distances = (
            f"{compute_frechet_distance(image_set, target):.0f}"
            for image_set in (completed, samples)
        )
        print_row(pattern, name, fit_seconds, f"{error:.3f}", f"{accuracy:.3f}", *distances)

    print_header(
        "Pattern",
        "Model",
        "Core-seconds",
        "RMSE",
        "Accuracy",
        "Fréchet, completions",
        "Fréchet, samples",
    )
    means = np.broadcast_to(np.nanmean(train.to_array(), 0), target.shape)
    print_scores("Pixel means", "", np.where(is_masked, means, observed), means)
    print_scores("The complete images", "", target, load_mnist("train")[: len(target)].to_array())
    rows = {"true": target, "seen": observed}
    for model in (MisGAN(), PVAE(), PBiGAN()):
        name, fit_seconds = type(model).__name__, time_fit(model, train)
        samples = model.sample(len(target)).to_array()
        print_scores(f"`{name}`", fit_seconds, model.impute(test).to_array(), samples)
        completions = EXAMPLE["compute_completions"](model, test)
        rows |= {
            f"{name} {title}": completions[title] for title in completions if title != "draw 3"
        }
        if name == "MisGAN":
            masks = ~np.isnan(model.sample(len(target), masked=True).to_array())
            rows["MisGAN masks"] = np.where(masks, 1.0, np.nan)
            print(
                f"Missing in its masks: {1 - masks.mean():.3f}; in real ones: "
                f"{is_masked.mean():.3f}. Near a square: {compute_square_fraction(masks, 9):.3f}."
            )
    EXAMPLE["plot_image_rows"](rows).savefig(ROOT / f"docs/figures/mnist-{pattern}.png", dpi=75)


def save_posterior_figure():
    model = EXAMPLE["fit_two_latent_model"](load_mnist("train"), max_epochs=6)
    figure = EXAMPLE["plot_posteriors"](model, load_mnist("test"))
    figure.savefig(ROOT / "docs/figures/mnist-posteriors.png", dpi=80)


def benchmark_cifar10():
    images = uneven.read(get_path("cifar10/cifar10-test-jpeg.tar.gz"), size=64)
    images = images[np.random.default_rng(0).permutation(len(images))]
    target, incomplete = images[:1000].to_array(), uneven.hide(images, 0.8)
    train, test = incomplete[1000:], incomplete[:1000]
    is_masked = np.isnan(test.to_array())

    def format_rmse(completed):
        return f"{np.sqrt(np.mean(np.square(completed - target)[is_masked])):.3f}"

    print_header("Model", "Core-seconds", "Held-out loss by epoch", "RMSE")
    print_row("Pixel means", "", "", format_rmse(np.nanmean(train.to_array(), 0)))
    for model in (PVAE(max_epochs=6), PBiGAN(max_epochs=6)):
        fit_seconds = time_fit(model, train)
        losses = ", ".join(f"{epoch['validation']:.3f}" for epoch in model.history_)
        print_row(f"`{model}`", fit_seconds, losses, format_rmse(model.impute(test).to_array()))


def compute_table_rmse(imputer, target, seed):
    incomplete = np.where(np.random.default_rng(seed).random(target.shape) < 0.3, np.nan, target)
    if hasattr(imputer, "impute"):
        data = SeriesSet.from_arrays(incomplete, layout="table")
        imputed = imputer.set_params(random_state=seed).fit(data).impute(data).to_array()
    else:
        imputed = imputer.fit_transform(incomplete)
    return np.sqrt(np.mean(np.square(imputed - target)[np.isnan(incomplete)]))


def benchmark_tables():
    targets = [load_dataset().data for load_dataset in (load_breast_cancer, load_wine)]
    targets = [(target - target.mean(0)) / target.std(0) for target in targets]
    print_header("Imputer", "Breast cancer", "Wine")
    peers = IterativeImputer(random_state=0), KNNImputer()
    for imputer in (*peers, MIWAE(), PVAE(), PartialVAE(), NeuralProcess(), PBiGAN(), MisGAN()):
        errors = (
            [compute_table_rmse(imputer, target, seed) for seed in range(3)] for target in targets
        )
        print_row(f"`{type(imputer).__name__}`", *map(format_mean_std, errors))


SECTIONS = {
    "dropout": lambda: benchmark_mnist("dropout"),
    "square": lambda: benchmark_mnist("square"),
    "posteriors": save_posterior_figure,
    "colour": benchmark_cifar10,
    "tables": benchmark_tables,
}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()
