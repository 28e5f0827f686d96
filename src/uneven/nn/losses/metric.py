"""Metric-learning losses. Each takes a distance matrix, so it works with any distance."""

import torch
from torch import Tensor, nn


def _create_pair_masks(same: Tensor, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
    if allowed is None:
        allowed = ~torch.eye(*same.shape, dtype=torch.bool, device=same.device)
    return same & allowed, ~same & allowed


class LargeMarginLoss(nn.Module):
    """Large-margin nearest-neighbour loss: Eq. (7) of the I-SEA paper.

    An anchor's targets are its nearest candidates of the same class, and its imposters are its
    nearest candidates of other classes.

    Parameters
    ----------
    margin : float, default=1.0
        Required difference between imposter and target distances.
    push : float, default=1.0
        Weight of the hinge term relative to the sum of target distances.
    n_targets : int, default=3
        Targets per anchor.
    n_imposters : int, default=10
        Imposters per anchor.

    Examples
    --------
    >>> labels, points = torch.tensor([0, 0, 1, 1]), torch.randn(4, 2)
    >>> loss = LargeMarginLoss()(torch.cdist(points, points), labels[:, None] == labels)
    """

    def __init__(
        self, margin: float = 1.0, push: float = 1.0, n_targets: int = 3, n_imposters: int = 10
    ) -> None:
        super().__init__()
        self.margin, self.push = margin, push
        self.n_targets, self.n_imposters = n_targets, n_imposters

    def forward(self, distances: Tensor, same: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Compute the loss from a distance matrix.

        Parameters
        ----------
        distances : Tensor of shape (anchors, candidates)
            Pairwise distances.
        same : bool Tensor of shape (anchors, candidates)
            True for pairs of the same class.
        allowed : bool Tensor of shape (anchors, candidates), default=None
            True for pairs to include. None includes all off-diagonal pairs.

        Returns
        -------
        Tensor of shape ()
            The mean loss per anchor.
        """
        positives, negatives = _create_pair_masks(same, allowed)
        targets, is_target = _select_nearest_candidates(distances, positives, self.n_targets)
        imposters, is_imposter = _select_nearest_candidates(distances, negatives, self.n_imposters)
        hinges = (self.margin + targets[:, :, None] - imposters[:, None]).relu()
        push_loss = (hinges * (is_target[:, :, None] & is_imposter[:, None])).sum()
        return ((targets * is_target).sum() + self.push * push_loss) / len(distances)


def _select_nearest_candidates(
    distances: Tensor, is_candidate: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    masked_distances = distances.detach().masked_fill(~is_candidate, torch.inf)
    columns = masked_distances.topk(min(count, is_candidate.shape[1]), largest=False).indices
    return distances.gather(1, columns), is_candidate.gather(1, columns)


class NeighborhoodLoss(nn.Module):
    """Neighbourhood components analysis: the log loss of a soft nearest-neighbour vote.

    Parameters
    ----------
    sharpness : float, default=4.0
        A candidate's weight is distance ** -sharpness. Unlike exp(−distance²), this is
        scale-invariant, so an encoder cannot lower the loss by scaling up its output.

    Examples
    --------
    >>> labels, points = torch.tensor([0, 0, 1, 1]), torch.randn(4, 2)
    >>> loss = NeighborhoodLoss()(torch.cdist(points, points), labels[:, None] == labels)
    """

    def __init__(self, sharpness: float = 4.0) -> None:
        super().__init__()
        self.sharpness = sharpness

    def forward(self, distances: Tensor, same: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Compute the loss from a distance matrix.

        Parameters
        ----------
        distances : Tensor of shape (anchors, candidates)
            Pairwise distances.
        same : bool Tensor of shape (anchors, candidates)
            True for pairs of the same class.
        allowed : bool Tensor of shape (anchors, candidates), default=None
            True for pairs to include. None includes all off-diagonal pairs.

        Returns
        -------
        Tensor of shape ()
            The mean loss over anchors that have a candidate of the same class.
        """
        positives, negatives = _create_pair_masks(same, allowed)
        has_positive = positives.any(1)
        epsilon = 1e-3 * distances.mean() + 1e-12  # avoids log(0) for identical series
        logits = -self.sharpness * (distances[has_positive] + epsilon).log()
        positive_log_mass = logits.masked_fill(~positives[has_positive], -torch.inf).logsumexp(1)
        total_log_mass = logits.masked_fill(
            ~(positives | negatives)[has_positive], -torch.inf
        ).logsumexp(1)
        return (total_log_mass - positive_log_mass).sum() / has_positive.sum().clamp(min=1)


LOSSES: dict[str, type[nn.Module]] = {"nca": NeighborhoodLoss, "margin": LargeMarginLoss}
