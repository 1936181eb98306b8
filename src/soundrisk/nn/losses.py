"""Losses for time-to-event outcomes, one value for each patient. They work on logits, and so need no clamps.

`logits` has the shape (patients, bins), or with competing causes (patients, causes, bins). Under the "hazard" head
each bin has a softmax over the causes and survival. Under "deephit" there is one softmax over all causes and bins, and
a class for outlasting the grid. That last class, and survival in a bin, have the logit 0.

`bins` is each patient's last bin, from 0. `event` is 0 for censored, and otherwise the cause, from 1.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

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
    log_events, log_survival = _log_probabilities(logits, head)
    return _loss(log_events, log_survival, bins, event, exposure, alpha)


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
    log_events, log_survival = _log_probabilities(logits, head)
    return _loss(torch.lerp(log_events.logcumsumexp(2), log_events, alpha), log_survival, bins, event, exposure, alpha)


def incidence(logits: Tensor, *, head: str = "hazard") -> Tensor:
    """The risk by the end of each bin, in the shape of the logits."""
    return _log_probabilities(logits, head)[0].exp().cumsum(2).clamp(max=1).reshape(logits.shape)


def ranking_loss(logits: Tensor, bins: Tensor, event: Tensor, *, sigma: float = 0.1, head: str = "deephit") -> Tensor:
    """DeepHit's ranking loss, in linear time. It buys concordance with calibration.

    A patient with an event has Σ exp((Fⱼ − Fᵢ) / σ) / patients, over all j who outlast that bin or are censored in it,
    with F the risks by that bin. The mean is pycox's.
    """
    scaled = incidence(logits, head=head).reshape(len(logits), -1, logits.shape[-1]) / sigma
    bins, event = _checked(scaled, bins, event)
    outlasts = torch.arange(scaled.shape[2], device=bins.device) < (bins + (event == 0))[:, None]
    others = scaled.masked_fill(~outlasts[:, None], _NOTHING).logsumexp(0)
    exponent = _own(others - scaled, bins, event)
    return exponent.masked_fill(event == 0, _NOTHING).exp() / len(logits)


def cox_loss(score: Tensor, time: Tensor, event: Tensor) -> Tensor:
    """Cox's negative partial log-likelihood within these patients, with Breslow's rule for ties. `event` is 0 or 1."""
    score, time, event = _precise(score).flatten(), time.flatten(), event.flatten()
    if not len(score) == len(time) == len(event):
        raise DataError("score, time and event should each hold one number for each patient.")
    if not (((event == 0) | (event == 1)) & (time >= 0)).all():
        raise DataError("event should be 0 or 1, and time 0 or more. For one of several causes, pass event == cause.")
    latest_first, order = torch.sort(-time.double())
    at_risk = torch.searchsorted(latest_first, -time.double(), right=True) - 1
    return (score[order].logcumsumexp(0)[at_risk] - score) * event


def _log_probabilities(logits: Tensor, head: str) -> tuple[Tensor, Tensor]:
    """Of each cause in each bin, and of surviving 0, 1, 2, ... bins."""
    if logits.ndim not in (2, 3):
        raise DataError(
            f"logits has the shape {tuple(logits.shape)}. It needs (patients, bins) or (patients, causes, bins)."
        )
    logits = _precise(logits if logits.ndim == 3 else logits[:, None])
    if head == "hazard":
        steps = pad(logits, (0, 0, 1, 0)).log_softmax(1)
        log_survival = pad(steps[:, 0].cumsum(1), (1, 0))
        return steps[:, 1:] + log_survival[:, None, :-1], log_survival
    if head == "deephit":
        classes = pad(logits.flatten(1), (0, 1)).log_softmax(1)
        log_events = classes[:, :-1].reshape(logits.shape)
        # Summed over the later classes, since 1 − the earlier ones would round to 0.
        return log_events, torch.cat([log_events.logsumexp(1), classes[:, -1:]], 1).flip(1).logcumsumexp(1).flip(1)
    raise DataError(f"head should be 'hazard' or 'deephit', not {head!r}.")


def _loss(
    log_events: Tensor, log_survival: Tensor, bins: Tensor, event: Tensor, exposure: Tensor | None, alpha: float
) -> Tensor:
    if not 0 <= alpha < 1:
        raise DataError(f"alpha should be from 0 to below 1, not {alpha!r}.")
    bins, event = _checked(log_events, bins, event)
    before, survived = log_survival.gather(1, torch.stack([bins, bins + 1], 1)).unbind(1)
    if exposure is not None:
        if exposure.numel() != len(bins) or not ((exposure >= 0) & (exposure <= 1)).all():
            raise DataError("exposure should hold a share from 0 to 1 for each patient.")
        survived = torch.lerp(before, survived, exposure.flatten().to(before.dtype))
    return -torch.where(event > 0, _own(log_events, bins, event), (1 - alpha) * survived)


def _own(values: Tensor, bins: Tensor, event: Tensor) -> Tensor:
    """Each patient's value at their cause and last bin."""
    return values.flatten(1).gather(1, ((event - 1).clamp(min=0) * values.shape[2] + bins)[:, None])[:, 0]


def _checked(values: Tensor, bins: Tensor, event: Tensor) -> tuple[Tensor, Tensor]:
    """As flat whole numbers. A column of them would otherwise broadcast to a wrong loss without a word."""
    patients, causes, count = values.shape
    checked = []
    for name, given, most in ("bins", bins.flatten(), count - 1), ("event", event.flatten(), causes):
        if len(given) != patients:
            raise DataError(f"{name} has {len(given):,} values, and the logits are for {patients:,} patients.")
        whole = given.long()
        if (wrong := (whole != given) | (whole < 0) | (whole > most)).any():
            row = int(wrong.nonzero()[0, 0])
            raise DataError(
                f"{name} holds {given[row]:g} in row {row + 1}. These logits allow whole numbers from 0 to {most}."
            )
        checked.append(whole)
    return checked[0], checked[1]


def _precise(values: Tensor) -> Tensor:
    """Half precision would lose the small hazards in a sum."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
