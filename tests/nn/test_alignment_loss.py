import numpy as np
import pytest
import torch
from samples import walks
from torch.nn.utils.rnn import pad_sequence

from uneven import DTW, GAK, ISEA, LDMLT, MSA, ExpectedAlignment, InputError, LockStep, SoftDTW
from uneven.nn import AlignmentDistances, AlignmentLoss

X, Y = walks([3, 1, 12], 2), walks([9, 4, 12], 2, seed=1)
DISTANCES = [
    DTW(1),
    SoftDTW(),
    SoftDTW(0.1, debias=False),
    GAK(9),
    ExpectedAlignment((3, 5)),
    ExpectedAlignment((3, 5), cost="squared"),
    ISEA((3, 5)),
    LockStep("manhattan").fit(X),
]


def make_tensors(series):
    return [torch.tensor(values, requires_grad=True) for values in series]


@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_loss_matches_distance_of_each_pair(distance):
    expected = np.array([distance(x, y) for x, y in zip(X, Y, strict=True)])
    if isinstance(distance, GAK):
        expected = -np.log1p(-(expected**2) / 2)
    unreduced_loss = AlignmentLoss(distance, "none")
    np.testing.assert_allclose(
        unreduced_loss(make_tensors(X), make_tensors(Y)).detach(), expected, rtol=1e-8
    )
    padded = [pad_sequence(make_tensors(series), True, torch.nan).float() for series in (X, Y)]
    np.testing.assert_allclose(
        unreduced_loss(*padded, [3, 1, 12], [9, 4, 12]).detach(), expected, rtol=1e-4
    )
    for reduction in ("mean", "sum"):
        actual = AlignmentLoss(distance, reduction)(make_tensors(X), make_tensors(Y)).item()
        assert actual == pytest.approx(getattr(expected, reduction)())


@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_prediction_and_target_gradients_match_finite_differences(distance):
    loss = AlignmentLoss(distance, "none")
    assert torch.autograd.gradcheck(
        lambda *inputs: loss(inputs[:3], inputs[3:]), make_tensors(X + Y)
    )


def test_gradients_match_finite_differences_across_strips():
    loss, pair = AlignmentLoss(SoftDTW(3.0)), make_tensors(walks([300, 140], 1))
    assert torch.autograd.gradcheck(lambda x, y: loss([x], [y]), pair, fast_mode=True)


def test_target_gaps_are_interpolated_and_absent_channel_is_masked():
    x = torch.tensor(walks([5], 2)[0][None], requires_grad=True)
    target = torch.tensor([[torch.nan, 1, torch.nan, torch.nan, 4, torch.nan], [torch.nan] * 6]).T
    loss = AlignmentLoss()(x, target[None])
    assert loss.item() == pytest.approx(SoftDTW()(x[0, :, 0].detach().numpy(), [1, 1, 2, 3, 4, 4]))
    loss.backward()
    assert x.grad[..., 0].isfinite().all()
    assert not x.grad[..., 1].any()


@pytest.mark.parametrize("distance", DISTANCES[:6], ids=repr)
def test_nan_prediction_gives_nonfinite_loss(distance):
    x = torch.tensor([[1, torch.nan, 2]], requires_grad=True)
    loss = AlignmentLoss(distance)(x, torch.ones(1, 4))
    loss.backward()
    assert not loss.isfinite()


def test_gradient_descent_reduces_loss():
    target, x = torch.linspace(0, 6, 30).sin()[None], torch.zeros(1, 24, requires_grad=True)
    loss, optimizer = AlignmentLoss(SoftDTW(0.1)), torch.optim.Adam([x], 0.1)
    initial_loss = loss(x, target).item()
    for _ in range(60):
        optimizer.zero_grad()
        loss(x, target).backward()
        optimizer.step()
    assert loss(x, target).item() < 0.05 * initial_loss


@pytest.mark.parametrize(
    ("distance", "message"),
    [
        (MSA(), "is not differentiable"),
        (LDMLT(), "is not differentiable"),
        (GAK(), "`sigma=` is None"),
        ("isea", "`path_lengths=` is None"),
        (LockStep(), "LockStep is not fitted"),
    ],
)
def test_unsupported_or_unfitted_distance_raises_input_error(distance, message):
    with pytest.raises(InputError, match=message):
        AlignmentLoss(distance)


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.ones(3, 4, 2),),
        (torch.ones(2, 4, 3),),
        (torch.ones(4),),
        (torch.ones(2, 0, 2),),
        ([],),
        (np.ones((2, 4, 2)),),
        ([torch.ones(4, 2), torch.ones(4, 1)],),
        *((torch.ones(2, 4, 2), lengths) for lengths in ([4], [0, 4], [4, 5], [1.5, 2])),
    ],
)
def test_invalid_shapes_or_lengths_raise_input_error(arguments):
    with pytest.raises(InputError):
        AlignmentLoss()(torch.ones(2, 4, 2), *arguments)


def test_lengths_apply_to_both_inputs_and_all_nan_target_has_zero_loss():
    padded = torch.tensor([[1.0, 2, 3, 0, 0]]), torch.tensor([[1.0, 2, 3, -99, -99]])
    assert AlignmentLoss("dtw")(*padded, lengths=[3]) == 0
    assert AlignmentLoss()(torch.ones(1, 30), torch.full((1, 10), torch.nan)) == 0


def test_float32_is_accurate_on_near_duplicates():
    x = torch.linspace(0, 20, 500).sin()[None]
    y, loss = x + 0.01 * torch.linspace(0, 900, 500).cos(), AlignmentLoss(SoftDTW(100))
    assert loss(x, y).item() == pytest.approx(loss(x.double(), y.double()).item(), 1e-4)
    frames = torch.tensor([0, 1, 0, 1.01, 100, 100])[:, None]
    matrix = AlignmentDistances(LockStep().fit([[0, 1]]))(frames, [2, 2, 2])
    assert matrix[0, 1].item() == pytest.approx(0.01, 1e-3)
