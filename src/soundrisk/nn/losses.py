"""Losses for time-to-event outcomes, one value for each patient. They work on logits, and so need no clamps.

`logits` has the shape (patients, bins), or with competing causes (patients, causes, bins). Under the "hazard" head
each bin has a softmax over the causes and survival. Under "deephit" there is one softmax over all causes and bins, and
a class for outlasting the grid. That last class, and survival in a bin, have the logit 0.

`bins` is each patient's last bin, from 0. `event` is 0 for censored, and otherwise the cause, from 1.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from soundrisk.errors import DataError

_NOTHING = -1e30  # the logarithm of 0, but finite, so that gradients stay numbers


def nll_loss(
    logits: Tensor,
    bins: Tensor,
    event: Tensor,
    exposure: Tensor | None = None,
    *,
    alpha: float = 0.0,
    head: str = "hazard",
) -> Tensor:
    """The negative log-likelihood, whose minimum is at the true risks.

    `exposure` is the share of the last bin for which a censored patient was followed; by default, all of it.
    Censored patients weigh 1 − `alpha`. Any alpha above 0 inflates the risks.
    """
    return discrete(*checked(logits, bins, event, exposure), alpha, head, "nll")


def ce_loss(
    logits: Tensor,
    bins: Tensor,
    event: Tensor,
    exposure: Tensor | None = None,
    *,
    alpha: float = 0.0,
    head: str = "hazard",
) -> Tensor:
    """Cross-entropy, which credits an event with the risk of all bins until then. It is biased: use `nll_loss`.

    With `alpha`, it is 1 − alpha times that, plus alpha times the negative log-likelihood of a patient with an event.
    """
    return discrete(*checked(logits, bins, event, exposure), alpha, head, "ce")


def incidence(logits: Tensor, *, head: str = "hazard") -> Tensor:
    """The risk by the end of each bin, in the shape of the logits."""
    return log_probabilities(_by_cause(logits), head)[0].exp().cumsum(2).clamp(max=1).reshape(logits.shape)


def ranking_loss(logits: Tensor, bins: Tensor, event: Tensor, *, sigma: float = 0.1, head: str = "deephit") -> Tensor:
    """DeepHit's ranking loss, in linear time. It buys concordance with calibration.

    A patient with an event has Σ exp((Fⱼ − Fᵢ) / σ) / patients, over all j who outlast that bin or are censored in it,
    with F the risks by that bin. The mean is pycox's.
    """
    logits, bins, event, _ = checked(logits, bins, event, None)
    scaled = incidence(logits, head=head) / sigma
    outlasts = torch.arange(scaled.shape[2], device=bins.device) < (bins + (event == 0))[:, None]
    others = scaled.masked_fill(~outlasts[:, None], _NOTHING).logsumexp(0)
    exponent = _own(others - scaled, bins, event)
    return exponent.masked_fill(event == 0, _NOTHING).exp() / len(logits)


def cox_loss(score: Tensor, time: Tensor, event: Tensor) -> Tensor:
    """Cox's negative partial log-likelihood within these patients, with Breslow's rule for ties. `event` is 0 or 1."""
    score, time, event = precise(score).flatten(), time.flatten(), event.flatten()
    if not len(score) == len(time) == len(event):
        raise DataError("score, time and event should each hold one number for each patient.")
    if not (((event == 0) | (event == 1)) & (time >= 0)).all():
        raise DataError("event should be 0 or 1, and time 0 or more. For one of several causes, pass event == cause.")
    return partial_likelihood(score, time.double(), torch.ones_like(score)) * event


def partial_likelihood(score: Tensor, time: Tensor, weight: Tensor) -> Tensor:
    """What each patient along the last axis would add to `cox_loss` by having the event."""
    latest_first, order = torch.sort(-time)
    at_risk = torch.searchsorted(latest_first, -time.contiguous(), right=True) - 1
    counted = score + weight.log().clamp(min=_NOTHING)
    return counted.gather(-1, order).logcumsumexp(-1).gather(-1, at_risk) - score


def discrete(
    logits: Tensor, bins: Tensor, event: Tensor, exposure: Tensor, alpha: float, head: str, loss: str
) -> Tensor:
    """Either loss, from arguments that need no checks. `logits` has an axis for the causes."""
    if not 0 <= alpha < 1:
        raise DataError(f"alpha should be from 0 to below 1, not {alpha!r}.")
    happened = event > 0
    exposure = exposure.masked_fill(happened, 1)
    if _known(head) == "hazard":  # the cumulative hazard, less the event's logit
        rates = softplus(logits.squeeze(1) if logits.shape[1] == 1 else logits.logsumexp(1))
        shares = _shares(logits, bins, exposure)
        found = torch.addcmul((rates * shares).sum(1), _own(logits, bins, event), happened, value=-1)
    else:
        by_bin = logits.squeeze(1) if logits.shape[1] == 1 else logits.logsumexp(1)
        later = pad(by_bin.masked_fill(~_after(bins, by_bin), _NOTHING), (0, 1)).logsumexp(1)
        reached = later.logaddexp(by_bin.gather(1, bins[:, None]).squeeze(1))
        fate = torch.where(happened, _own(logits, bins, event), torch.lerp(reached, later, exposure))
        found = pad(by_bin, (0, 1)).logsumexp(1) - fate
    if loss == "ce":
        log_events = log_probabilities(logits, head)[0][torch.arange(len(bins), device=bins.device), event - 1]
        by_then = log_events.masked_fill(_after(bins, log_events), _NOTHING).logsumexp(1)
        return torch.where(happened, torch.lerp(-by_then, found, alpha), (1 - alpha) * found)
    return torch.where(happened, found, (1 - alpha) * found) if alpha else found


def scale_slopes(logits: Tensor, bins: Tensor, event: Tensor, exposure: Tensor, along: Tensor | None = None) -> Tensor:
    """The derivative of the hazard head's `nll_loss` as the logits move `along` a direction; by default, their own."""
    along, happened = logits if along is None else along, event > 0
    hazards = logits.sigmoid() if logits.shape[1] == 1 else pad(logits, (0, 0, 1, 0)).softmax(1)[:, 1:]
    expected = (hazards * along * _shares(logits, bins, exposure.masked_fill(happened, 1))[:, None]).sum((1, 2))
    return torch.addcmul(expected, _own(along, bins, event), happened, value=-1)


def log_probabilities(logits: Tensor, head: str) -> tuple[Tensor, Tensor]:
    """Of each cause in each bin, and of surviving 0, 1, 2, ... bins."""
    if _known(head) == "hazard":
        steps = pad(logits, (0, 0, 1, 0)).log_softmax(1)
        log_survival = pad(steps[:, 0].cumsum(1), (1, 0))
        return steps[:, 1:] + log_survival[:, None, :-1], log_survival
    classes = pad(logits.flatten(1), (0, 1)).log_softmax(1)
    log_events = classes[:, :-1].reshape(logits.shape)
    # Summed over the later classes, since 1 − the earlier ones would round to 0.
    return log_events, torch.cat([log_events.logsumexp(1), classes[:, -1:]], 1).flip(1).logcumsumexp(1).flip(1)


def _known(head: str) -> str:
    if head not in ("hazard", "deephit"):
        raise DataError(f"head should be 'hazard' or 'deephit', not {head!r}.")
    return head


def _shares(logits: Tensor, bins: Tensor, exposure: Tensor) -> Tensor:
    """Of each bin, for which each patient was at risk."""
    return (bins[:, None] - torch.arange(logits.shape[2], device=bins.device) + exposure[:, None]).clamp_(0, 1)


def _after(bins: Tensor, values: Tensor) -> Tensor:
    """Which of the values' bins come after each patient's."""
    return torch.arange(values.shape[-1], device=bins.device) > bins[:, None]


def _own(values: Tensor, bins: Tensor, event: Tensor) -> Tensor:
    """Each patient's value at their cause and last bin."""
    places = bins if values.shape[1] == 1 else (event - 1).clamp(min=0) * values.shape[2] + bins
    return values.flatten(1).gather(1, places[:, None]).squeeze(1)


def _by_cause(logits: Tensor) -> Tensor:
    if logits.ndim not in (2, 3):
        raise DataError(
            f"logits has the shape {tuple(logits.shape)}. It needs (patients, bins) or (patients, causes, bins)."
        )
    return precise(logits if logits.ndim == 3 else logits[:, None])


def checked(
    logits: Tensor, bins: Tensor, event: Tensor, exposure: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Flat, and whole where they count. A column of them would otherwise broadcast to a wrong loss without a word."""
    logits = _by_cause(logits)
    patients, causes, count = logits.shape
    wholes = []
    for name, given, most in ("bins", bins.flatten(), count - 1), ("event", event.flatten(), causes):
        if len(given) != patients:
            raise DataError(f"{name} has {len(given):,} values, and the logits are for {patients:,} patients.")
        whole = given.long()
        if (wrong := (whole != given) | (whole < 0) | (whole > most)).any():
            row = int(wrong.nonzero()[0, 0])
            raise DataError(
                f"{name} holds {given[row]:g} in row {row + 1}. These logits allow whole numbers from 0 to {most}."
            )
        wholes.append(whole)
    shares = logits.new_ones(patients) if exposure is None else exposure.flatten().to(logits.dtype)
    if len(shares) != patients or not ((shares >= 0) & (shares <= 1)).all():
        raise DataError("exposure should hold a share from 0 to 1 for each patient.")
    return logits, wholes[0], wholes[1], shares


def precise(values: Tensor) -> Tensor:
    """Half precision would lose the small hazards in a sum."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
