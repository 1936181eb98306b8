"""The torch losses, against worked values, closed forms and their definitions written out."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from test_censored import draw, near
lazy from scipy.optimize import minimize_scalar

from soundrisk import DataError, LinearSurvival, metrics, nn

LOGITS = torch.tensor([[-1, 0, 1], [0.5, -2, 0.3], [-3, -1, 2], [0, 0, 0]], dtype=torch.float64)
BINS, EVENT = torch.tensor([2, 1, 0, 2]), torch.tensor([1, 0, 1, 0])
HEADS = ["hazard", "deephit"]


def batch(seed, causes=2, rows=12, bins=4):
    random = np.random.default_rng(seed)
    parts = (
        random.normal(size=(rows, causes, bins)),
        random.integers(bins, size=rows),
        random.integers(causes + 1, size=rows),
    )
    return *map(torch.tensor, parts), torch.tensor(random.random(rows))


def test_worked_values():
    assert nn.nll_loss(LOGITS, BINS, EVENT).tolist() == near([1.319670556, 1.101004995, 3.048587352, 2.079441542])
    assert nn.ce_loss(LOGITS, BINS, EVENT).tolist() == near([0.103480026, 1.101004995, 3.048587352, 2.079441542])
    softmax = nn.nll_loss(LOGITS, BINS, EVENT, head="deephit")
    assert softmax.tolist() == near([0.626523375, 0.564869743, 5.175515363, 1.386294361])
    assert nn.ranking_loss(LOGITS, BINS, EVENT).mean().item() == near(4.065195559)


@pytest.mark.parametrize(("logit", "loss", "gradient"), [(-200.0, 200, [0, 0, -1]), (200.0, 400, [1, 1, 0])])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_extreme_logits_keep_their_loss_and_gradient(logit, loss, gradient, dtype):
    logits, targets = torch.full((1, 3), logit, dtype=dtype, requires_grad=True), (BINS[:1], EVENT[:1])
    found = nn.nll_loss(logits, *targets)
    assert [found.item(), *torch.autograd.grad(found, logits)[0][0].tolist()] == near([loss, *gradient], 1e-5)
    assert nn.ce_loss(logits, *targets).item() == near(198.9014 if logit < 0 else 0, 1e-4)


@pytest.mark.parametrize("head", HEADS)
@given(st.integers(0, 10**6))
def test_losses_and_gradients_are_finite_at_any_logits(head, seed):
    logits, *targets = batch(seed)
    logits = (200 * logits.sign().float()).requires_grad_()
    total = sum(loss(logits, *targets, head=head) for loss in (nn.nll_loss, nn.ce_loss))
    total = (total + nn.ranking_loss(logits, *targets[:2], sigma=0.015, head=head)).sum()
    assert total.isfinite()
    assert torch.autograd.grad(total, logits)[0].isfinite().all()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("causes", [1, 2])
def test_gradients(head, causes):
    logits, bins, event, exposure = batch(0, causes)
    for loss in (
        lambda it: nn.nll_loss(it, bins, event, exposure, alpha=0.3, head=head),
        lambda it: nn.ce_loss(it, bins, event, exposure, head=head),
        lambda it: nn.ranking_loss(it, bins, event, sigma=0.5, head=head),
        lambda it: nn.cox_loss(it[:, 0, 0], bins, event > 0),
    ):
        assert torch.autograd.gradcheck(loss, logits.requires_grad_())


@pytest.mark.parametrize("head", HEADS)
@given(st.integers(0, 10**6))
def test_each_loss_is_its_definition_in_probabilities(head, seed):
    logits, bins, event, exposure = batch(seed)
    risk = np.pad(nn.incidence(logits, head=head).numpy(), [(0, 0), (0, 0), (1, 0)])
    expected = []
    for own, k, cause, share in zip(risk, bins.tolist(), event.tolist(), exposure.tolist(), strict=True):
        censored = -0.6 * np.log(1 - own.sum(axis=0))[k : k + 2] @ [1 - share, share]
        start, end = own[cause - 1, k : k + 2]
        later = risk[((bins > k) | ((bins == k) & (event == 0))).numpy(), cause - 1, k + 1]
        pairs = np.exp((later - end) / 0.1).mean() * len(later) / len(risk) if len(later) else 0
        expected.append(
            [-np.log(end - start), -np.log([end, end - start]) @ [0.6, 0.4], pairs]
            if cause
            else [censored, censored, 0]
        )
    found = [loss(logits, bins, event, exposure, alpha=0.4, head=head) for loss in (nn.nll_loss, nn.ce_loss)]
    assert torch.stack([*found, nn.ranking_loss(logits, bins, event, head=head)], 1).numpy() == near(
        np.array(expected), 1e-6
    )


@pytest.mark.parametrize(
    ("censored", "biased"), [(0.05, 0.2210), (0.1, 0.1586), (0.3, 0.0904), (0.5, 0.0692), (0.7, 0.0582), (0.9, 0.0513)]
)
def test_cross_entropy_overstates_a_constant_hazard_and_the_likelihood_does_not(censored, biased):
    hazard, bins = 0.05, torch.arange(300)
    staying = 1 - hazard / (1 - censored)
    shares = torch.cat([staying ** bins.double() * part for part in (hazard, 1 - hazard - staying)])

    def best(loss):
        targets = bins.repeat(2), torch.arange(600) < 300
        found = minimize_scalar(
            lambda z: (shares @ loss(torch.full((600, 300), z, dtype=torch.float64), *targets)).item(), bounds=(-4, 0)
        )
        return 1 / (1 + np.exp(-found.x))

    assert [best(nn.nll_loss), best(nn.ce_loss)] == near([hazard, biased], 6e-5)


def test_the_cox_loss_is_breslow_s_partial_likelihood():
    y, hazard = draw(0, 80)
    expected = -PHReg(y.time, np.log(hazard), y.event, ties="breslow").loglike([1])
    found = nn.cox_loss(
        torch.tensor(np.log(hazard))[:, None], *(torch.tensor(y[it].to_numpy()) for it in ("time", "event"))
    )
    assert found.sum().item() == near(expected)


def trained(y, cuts, shape, features, head="hazard"):
    targets, weights = nn.discretise(y, cuts), torch.zeros(len(cuts), *shape, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=300, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def logits():
        return weights[:-1].movedim(0, -1) + features.reshape(-1, *[1] * (len(shape) + 1)) * weights[-1][..., None]

    def step():
        optimiser.zero_grad()
        (loss := nn.nll_loss(logits(), *targets, head=head).mean()).backward()
        return loss

    optimiser.step(step)
    return nn.incidence(logits(), head=head)


def test_a_linear_network_is_the_linear_model():
    (y, hazard), times = draw(0, 300, digits=3), [0.01, 0.4, 1.7]
    cuts, X = nn.quantile_cuts(y, 5), np.log(hazard)[:, None]
    risk = nn.interpolate(trained(y, cuts, (), torch.tensor(X)), cuts, times)
    assert risk == near(LinearSurvival("ml", bins=5).fit(X, y).predict_risk(X, times), 1e-5)


@pytest.mark.parametrize("head", HEADS)
def test_with_censoring_inside_the_bins_competing_risks_follow_aalen_johansen(head):
    (y, _), times = draw(0, 3000, causes=2, digits=4), [0.1, 0.6, 1.8]
    cuts = nn.quantile_cuts(y, 10)
    risk = nn.interpolate(trained(y, cuts, (2,), torch.zeros(3000), head), cuts, times)[0]
    assert risk == near(np.array([metrics.aalen_johansen(y, times, cause=cause).risk for cause in (1, 2)]), 0.008)


def test_targets():
    found = nn.discretise({"time": [0, 5, 9, 10, 15, 25], "event": [1, 1, 0, 1, 0, 1]}, [0, 10, 20])
    assert [part.tolist() for part in found] == [
        [0, 0, 0, 0, 1, 1],
        [1, 1, 0, 1, 0, 0],
        near([0, 0.5, 0.9, 1, 0.5, 1], 1e-7),
    ]


def test_columns_and_floats_give_the_same_loss_and_bad_targets_are_named():
    assert nn.nll_loss(LOGITS, BINS[:, None].float(), EVENT[:, None] > 0).equal(nn.nll_loss(LOGITS, BINS, EVENT))
    for targets, message in (
        ((BINS + 1, EVENT), "bins holds 3 in row 1"),
        ((BINS, EVENT + 1), "event holds 2 in row 1"),
        ((BINS[:3], EVENT), "bins has 3 values"),
        ((BINS, EVENT, BINS), "share from 0 to 1"),
    ):
        with pytest.raises(DataError, match=message):
            nn.nll_loss(LOGITS, *targets)


def test_without_torch_one_line_says_how_to_install_it():
    code = "import sys; sys.modules['torch'] = None; from soundrisk import LinearSurvival, nn"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr
    assert error.splitlines()[-1].endswith("pip install '.[deep]'")
