"""Run alone or under torchrun: writes each objective's gradient on one batch, and a fitted model's risks."""

import sys

import numpy as np
import torch
from imaging import blobs

from soundrisk import NeuralSurvival
from soundrisk.nn import devices
from soundrisk.nn.problem import Fit
from soundrisk.nn.team import Team
from soundrisk.nn.trainer import Trainer

images, _, score = blobs(300)
y, site = {"event": np.arange(300) % 4 > 0, "time": np.exp(-score)}, np.arange(300) % 3
team, device = Team.join(torch.device("cpu"))
found = {}
for head, objective in [("hazard", it) for it in ("erm", "irm", "vrex", "groupdro")] + [("cox", "irm")]:
    model = NeuralSurvival(head, objective="irm", dropout=0, batch_size=51, modules=2, device="cpu")
    with devices.training(device):
        fit = Fit(model.refitter(images, y, site), np.arange(300), np.ones(300), device, team)
        stage = fit.untrained(np.ones(300))
        torch.nn.init.normal_(stage.network.head.output.weight)
        lowered = None if objective == "erm" else fit.robust(stage).objective(objective, 100, np.array([0.3, 0, -0.3]))
        _, gradients = next(Trainer(stage.network, stage.lesson, stage.plan).gradients(1, lowered))
    found[f"{head} {objective}"] = torch.cat([it.flatten() for it in gradients]).numpy()
model = NeuralSurvival(objective="stable", dropout=0, epochs=2, device="cpu")
found["risks"] = model.fit(images, y, site=site).predict(images)
np.savez(f"{sys.argv[1]}-{team.rank}.npz", **found)
