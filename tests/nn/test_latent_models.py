"""The IWAE bound, posteriors, likelihoods, masks and MMD, compared with closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.distributions import Normal, kl_divergence

from uneven.nn import KernelSmoother, ObservationBatch
from uneven.nn.distributions.likelihoods import (
    BernoulliLikelihood,
    GaussianLikelihood,
    StudentTLikelihood,
)
from uneven.nn.distributions.masks import BernoulliMask, PoissonProcessMask
from uneven.nn.distributions.posteriors import ContextPosterior, FlowPosterior
from uneven.nn.layers.grids import Grid
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.networks.ode import ODEDecoder
from uneven.nn.objectives.adversarial import compute_squared_mmd
from uneven.nn.objectives.base import TrainingData, drop_random_observations
from uneven.nn.objectives.misgan import WassersteinCritic
from uneven.nn.objectives.variational import VariationalObjective, compute_iwae_bound
from uneven.nn.training.trainer import use_torch_seed

TIMES = torch.tensor([0.1, 0.35, 0.4, 0.9])
BATCH = ObservationBatch(
    torch.tensor([0.5, -0.2, 0.1, 1.0]), TIMES, torch.tensor([0, 1, 0, 1]), torch.tensor([4])
)


class ConstantEncoder(nn.Module):
    def forward(self, batch):
        return torch.ones(len(batch), 1)


class LinearDecoder(nn.Module):
    def __init__(self, n_outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 8, 2)[:n_outputs])
        self.readout = KernelSmoother(8, 0.2)

    def forward(self, latents):
        return torch.einsum("...z,cpz->...cp", latents, self.weight)


def make_linear_objective(n_draws, has_times=False):
    with use_torch_seed(0):
        posterior, decoder = FlowPosterior(1, 2), LinearDecoder(4 if has_times else 2)
    nn.init.constant_(posterior.gaussian.projection.bias[2:], 3.5)  # wider than the true posterior
    mask_model = PoissonProcessMask(decoder.readout, 2) if has_times else None
    network = LatentNetwork(
        ConstantEncoder(),
        posterior,
        decoder,
        GaussianLikelihood(2),
        None,
        2,
        torch.ones(2).bool(),
        mask_model,
        prior_weight=1,
    )
    training_data = TrainingData(BATCH, np.array([-1]), np.array([False]), 1, 1e-3, 0)
    return VariationalObjective(network, training_data, n_draws, 0)


@torch.no_grad()
def test_iwae_bound_converges_to_linear_gaussian_log_likelihood():
    network = make_linear_objective(1).network
    loadings = network.readout(network.decoder(torch.eye(2)[:, None]), BATCH)
    covariance = loadings.T @ loadings + network.likelihood.scales[BATCH.channels].diag() ** 2
    log_likelihood = stats.multivariate_normal(cov=covariance).logpdf(BATCH.values)
    bound_gaps = []
    for n_draws, repeat_count in [(1, 2000), (8, 2000), (64, 1000), (4096, 50)]:
        objective = make_linear_objective(n_draws)
        with use_torch_seed(1):
            log_weights = objective.sample_weighted_latents(
                objective.create_minibatch(np.zeros(repeat_count, int))
            )[1]
        bound_gaps.append(log_likelihood - compute_iwae_bound(log_weights).mean().item())
    assert bound_gaps == sorted(bound_gaps, reverse=True)
    assert bound_gaps[0] > 1
    assert abs(bound_gaps[-1]) < 0.02


def test_flow_density_matches_change_of_variables():
    with use_torch_seed(0):
        posterior, features, noise = FlowPosterior(3, 5, 3), torch.randn(3), torch.randn(5)
    latents, log_ratio = posterior(features, noise)
    jacobian = torch.autograd.functional.jacobian(
        lambda sample: posterior(features, sample)[0], noise
    )
    assert jacobian.triu(1).any()
    assert jacobian.tril(-1).any()
    normal = torch.distributions.Normal(0, 1)
    log_q = normal.log_prob(noise).sum() - jacobian.slogdet()[1]
    torch.testing.assert_close(log_ratio, normal.log_prob(latents).sum() - log_q)


def test_latent_independent_time_model_does_not_change_other_gradients():
    gradients = []
    for has_times in (False, True):
        objective = make_linear_objective(4, has_times)
        network = objective.network
        nn.init.zeros_(network.decoder.weight[2:])
        with use_torch_seed(1):
            objective.compute_loss(objective.create_minibatch(np.array([0]))).backward()
        gradients.append(
            [network.decoder.weight.grad[:2], network.posterior.gaussian.projection.bias.grad]
        )
    torch.testing.assert_close(*gradients)


def test_poisson_process_density_matches_samples():
    process, grid = (
        PoissonProcessMask(KernelSmoother(8, 0.2), 2),
        torch.linspace(-2, 9, 16).view(1, 2, 8),
    )
    fine_times = (torch.arange(2000) + 0.5) / 2000
    dense_batch = ObservationBatch(
        fine_times.repeat(2), fine_times.repeat(2), torch.arange(4000) // 2000, torch.tensor([4000])
    )
    rates, observed_rates = (
        process.readout(process.compute_rates(grid), points) for points in (dense_batch, BATCH)
    )
    expected = (observed_rates.log().sum() - rates.sum() / 2000).item()
    assert process(grid, BATCH).item() == pytest.approx(expected, 1e-4)
    with use_torch_seed(0):
        samples = process.sample_points(grid.expand(20_000, 2, 8))
    actual = (4 * samples.channels + (4 * samples.times).long()).bincount() / 20_000
    np.testing.assert_allclose(actual, rates.view(8, 500).sum(1) / 2000, rtol=0.03, atol=0.01)


def test_squared_mmd_matches_unbiased_estimator():
    x, y = np.random.default_rng(0).normal(size=(2, 6, 3))

    def compute_mean_kernel(first, second):
        pairs = [(a, b) for a in first for b in second if (a != b).any()]
        return np.mean([6 / (6 + np.square(a - b).sum()) for a, b in pairs])

    expected = compute_mean_kernel(x, x) + compute_mean_kernel(y, y) - 2 * compute_mean_kernel(x, y)
    assert compute_squared_mmd(torch.tensor(x), torch.tensor(y)).item() == pytest.approx(expected)


def test_ode_decoder_matches_analytic_solution():
    decoder = ODEDecoder(2, 2).requires_grad_(False)
    decoder.vector_field, decoder.output_layer = nn.Linear(2, 2, bias=False), nn.Identity()
    decoder.vector_field.weight = nn.Parameter(
        torch.tensor([[0, -1.0], [1, 0]]), requires_grad=False
    )
    actual = decoder.readout(decoder(torch.tensor([[1.0, 0]])), BATCH)
    expected = torch.where(BATCH.channels == 0, (5 * TIMES).cos(), (5 * TIMES).sin())
    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0)


def test_drop_random_observations_drops_expected_fraction():
    times = torch.linspace(0, 1, 50)
    batch = ObservationBatch(times, times, torch.arange(50) % 2, torch.tensor([50])).take(
        np.zeros(2000, int)
    )
    with use_torch_seed(0):
        assert len(drop_random_observations(batch, 0.2).values) / len(
            batch.values
        ) == pytest.approx(0.8, abs=0.02)


@torch.no_grad()
def test_likelihoods_match_scipy():
    outputs, likelihood = torch.tensor([0.2, 0.3, -1.0, 2.0]), StudentTLikelihood(2)
    likelihood.raw_degrees_of_freedom[1] = 3
    scales, degrees_of_freedom = (
        likelihood.scales[BATCH.channels],
        likelihood.degrees_of_freedom[BATCH.channels],
    )
    expected = stats.t(degrees_of_freedom.double(), outputs, scales)
    assert likelihood(outputs, BATCH).item() == pytest.approx(expected.logpdf(BATCH.values).sum())
    actual = likelihood.compute_variances(outputs.numpy(), BATCH.channels.numpy())
    np.testing.assert_allclose(actual, expected.var(), rtol=1e-5)
    binary_batch = replace(BATCH, values=torch.tensor([1.0, 0, 0, 1]))
    expected = stats.bernoulli(outputs.sigmoid()).logpmf(binary_batch.values).sum()
    assert BernoulliLikelihood(True)(outputs, binary_batch).item() == pytest.approx(expected)


def test_bernoulli_mask_probability_matches_sample_frequency():
    grid = Grid(4, (1, 2, 2))
    model, outputs = BernoulliMask(grid), torch.tensor([[[1.0], [0.0], [-2.0], [0.5]]])
    model.mean_counts.fill_(0.4)
    masks = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat_interleave(2, 1)[..., None]
    probabilities = model(outputs, grid.convert_mask_to_batch(masks)).exp()
    with use_torch_seed(0):
        samples = grid.rasterize_batch(model.sample_points(outputs.expand(20_000, -1, -1)))[:, 1]
    np.testing.assert_allclose(
        (samples[:, None] == masks).all(2).float().mean((0, 2)), probabilities, atol=0.01
    )


def test_context_posterior_kl_divergence_matches_closed_form():
    with use_torch_seed(0):
        posterior, (features, context) = ContextPosterior(3, 2), torch.randn(2, 4, 3)
    full_posterior, context_posterior = (
        Normal(*posterior.gaussian.compute_means_and_scales(inputs))
        for inputs in (features, context)
    )
    for has_context, prior in ((True, context_posterior), (False, Normal(0, 1))):
        actual = posterior.compute_kl_divergence(features, context, torch.full((4,), has_context))
        torch.testing.assert_close(actual, kl_divergence(full_posterior, prior).sum(1))


def test_linear_critic_loss_includes_gradient_penalty():
    critic, (real, fake) = WassersteinCritic(2, 1), torch.arange(12.0).view(2, 3, 2, 1)
    critic.layers = nn.Sequential(nn.Flatten(), nn.Linear(2, 1))
    critic.layers[1].weight.data = torch.tensor([[3.0, 4.0]])
    assert critic.compute_loss(real, fake).item() == pytest.approx(6 * 7 + 10 * (5 - 1) ** 2)
