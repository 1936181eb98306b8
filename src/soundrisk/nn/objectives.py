"""From each patient's loss and site to one number. Patients lie along the last axis, and `site` counts from 0.

A site weighs as its share of the batch, which for equal shares is the published mean over sites.
"""

import torch
from torch import Tensor, nn

from soundrisk.errors import DataError
from soundrisk.nn import losses


def irm_penalty(
    logits: Tensor,
    event: Tensor,
    site: Tensor,
    *,
    bins: Tensor | None = None,
    exposure: Tensor | None = None,
    unbiased: bool = True,
) -> Tensor:
    """IRMv1's penalty in closed form: the square of each site's derivative of its loss by a factor on the logits.

    For a yes/no outcome there is one logit for each patient. With `bins`, the arguments are those of `nll_loss` for the
    hazard head. The `unbiased` form suits mini-batches, and can be negative.
    """
    if bins is not None:
        return mean_squares(
            losses.scale_slopes(*losses.checked(logits, bins, event, exposure)), site, unbiased=unbiased
        )
    if logits.numel() != event.numel():
        raise DataError("Give one logit for each patient, or for a time-to-event outcome bins= too.")
    logits = losses.precise(logits if logits.ndim == 1 else logits.flatten())
    return mean_squares((logits.sigmoid() - event.flatten().to(logits.dtype)) * logits, site, unbiased=unbiased)


def vrex_penalty(loss: Tensor, site: Tensor, *, unbiased: bool = True) -> Tensor:
    """V-REx's penalty: the variance of the sites' mean losses. The `unbiased` form leaves out their sampling error."""
    return variance(loss.flatten(), site, torch.ones_like(loss.flatten()), unbiased=unbiased)


class GroupDRO(nn.Module):
    """The sites' mean losses under weights that, with each call in training, move towards the worst sites."""

    focus: Tensor

    def __init__(self, sites: int, step: float = 0.01) -> None:
        super().__init__()
        self.step = step
        self.register_buffer("focus", torch.zeros(sites))

    def forward(self, loss: Tensor, site: Tensor, weight: Tensor | None = None) -> Tensor:
        member = _membership(site, loss, weight, self.focus.shape[-1])
        counts = member.sum(-2)
        means = (loss.unsqueeze(-2) @ member).squeeze(-2) / counts.clamp(min=1e-12)
        if self.training:  # a site that is absent from the batch counts as average
            self.focus = self.focus + self.step * (means - loss.mean(-1, keepdim=True)).detach() * (counts > 0)
        return ((self.focus + counts.log()).softmax(-1) * means).sum(-1).mean()


def mean_squares(
    values: Tensor, site: Tensor, weight: Tensor | None = None, sites: int = 0, *, unbiased: bool = True
) -> Tensor:
    """Over the sites, the square of the mean value. The unbiased form is the mean product of two different patients."""
    member = _membership(site, values, weight, sites)
    counts, squares = member.sum(-2), member if weight is None else member.square()
    pairs = counts.square() - squares.sum(-2) if unbiased else counts.square()
    # Each site's factor needs no gradient, which leaves few steps to differentiate.
    factor = torch.where(pairs > 1e-6 * counts.square(), counts / pairs, 0) / counts.sum()
    found = (factor * (values.unsqueeze(-2) @ member).squeeze(-2).square()).sum()
    return found - ((squares @ factor.unsqueeze(-1)).squeeze(-1) * values.square()).sum() if unbiased else found


def variance(values: Tensor, site: Tensor, weight: Tensor, sites: int = 0, *, unbiased: bool = True) -> Tensor:
    """Of the sites' mean values."""
    share = weight / weight.sum(-1, keepdim=True)
    centred = values - (share * values).sum(-1, keepdim=True)
    found = mean_squares(centred, site, weight, sites, unbiased=unbiased)
    return found + (share * centred).square().sum(-1).mean() if unbiased else found


def _membership(site: Tensor, values: Tensor, weight: Tensor | None, sites: int = 0) -> Tensor:
    """Patients by sites. Without their number, a GPU has to wait while it is found."""
    if site.shape != values.shape or site.is_floating_point():
        raise DataError("site should hold a whole number from 0 for each patient, in the shape of the losses.")
    member = (site.unsqueeze(-1) == torch.arange(sites or int(site.max()) + 1, device=site.device)).to(values.dtype)
    return member if weight is None else member * weight.unsqueeze(-1)
