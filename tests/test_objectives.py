"""The penalties and the modular encoder as plain torch, against reference values and autograd."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from soundrisk import DataError
from soundrisk.nn import GroupDRO, ModularEncoder, irm_penalty, nll_loss, vrex_penalty


def test_irm_s_reference_values():
    z, y = torch.tensor([2, -1, 0.5, -3], dtype=torch.float64), torch.tensor([1, 0, 0, 1])
    found = [irm_penalty(z, y, 0 * y, unbiased=it).item() for it in (False, True)]
    assert found == pytest.approx([0.4427587505, -0.1090389946], abs=1e-9)


@given(st.integers(0, 999), st.integers(1, 5), st.booleans())
def test_irm_is_autograd_s_in_value_and_gradient(seed, sites, timed):
    torch.manual_seed(seed)
    z = torch.randn((40, 6) if timed else (40,), dtype=torch.float64, requires_grad=True)
    y, site, bins, exposure = (*(torch.randint(top, (40,)) for top in (2, sites, 6)), torch.rand(40, dtype=z.dtype))
    scale, expected = torch.ones((), dtype=z.dtype, requires_grad=True), 0
    loss = nll_loss(z * scale, bins, y, exposure) if timed else cross_entropy(z * scale, y.double(), reduction="none")
    for own in (site == code for code in site.unique()):
        expected += own.double().mean() * torch.autograd.grad(loss[own].mean(), scale, create_graph=True)[0] ** 2
    found = irm_penalty(z, y, site, unbiased=False, **({"bins": bins, "exposure": exposure} if timed else {}))
    assert found.item() == pytest.approx(expected.item(), abs=1e-10)
    assert torch.allclose(*(torch.autograd.grad(it, z)[0] for it in (found, expected)), atol=1e-10)


def test_irm_is_unbiased_on_small_batches_of_calibrated_logits():
    torch.manual_seed(0)
    z, site = 1.5 * torch.randn(200, 3200), torch.arange(3200) // 32  # 20,000 batches of 32
    y = torch.bernoulli(z.sigmoid())
    means = [np.mean([irm_penalty(*it, site, unbiased=own) for it in zip(z, y, strict=True)]) for own in (True, False)]
    assert means == pytest.approx([0, 0.0066], abs=3e-4)


def test_vrex_is_the_variance_of_the_sites_and_can_leave_out_their_noise():
    torch.manual_seed(0)
    site, means = torch.arange(24) % 3, torch.tensor([0.3, 0.5, 1.0])
    assert vrex_penalty(means[site], site, unbiased=False).item() == pytest.approx(means.var(correction=0).item())
    noisy = [vrex_penalty(means[site] + 0.5 * torch.randn(24), site) for _ in range(3000)]
    assert np.mean(noisy) == pytest.approx(means.var(correction=0).item(), abs=0.006)


def test_groupdro_moves_to_the_worst_site_as_published():
    site, loss, objective = torch.arange(6) % 3, torch.tensor([0.2, 0.4, 1.0] * 2), GroupDRO(3, step=0.1)
    found = [objective(loss, site).item() for _ in range(100)]
    assert found[4] == pytest.approx(((0.5 * loss[:3]).softmax(0) @ loss[:3]).item())
    assert found[-1] == pytest.approx(1, abs=0.01)


def test_a_site_with_one_patient_or_none_in_the_batch_does_no_harm():
    z = torch.tensor([1.0, -2, 0.5], requires_grad=True)
    site = torch.tensor([0, 0, 3])
    for penalty in irm_penalty(z, torch.tensor([1, 0, 0]), site), vrex_penalty(z**2, site), GroupDRO(4)(z**2, site):
        assert torch.autograd.grad(penalty, z)[0].isfinite().all()
    with pytest.raises(DataError, match="site should hold a whole number"):
        vrex_penalty(z, site[:2])


def test_modules_outside_the_top_k_keep_a_soft_weight_and_learn():
    torch.manual_seed(0)
    encoder, x = ModularEncoder([torch.nn.Linear(5, 8) for _ in range(4)], 5, 8, top_k=2), torch.randn(7, 5)
    outputs, weights, chosen = encoder.attend(x)
    scores = (
        torch.einsum("phk,pmhk->pmh", encoder.query(x).view(7, 4, 8), encoder.key(outputs).view(7, 4, 4, 8)) / 8**0.5
    )
    assert torch.equal(chosen, scores.mean(2).argsort(1).argsort(1) >= 2)
    assert torch.allclose(weights, torch.where(chosen[..., None], scores, 0).softmax(1), atol=1e-6)
    encoder(x[:1]).sum().backward()
    assert all(part.weight.grad.abs().sum() > 0 for part in encoder.parts)
