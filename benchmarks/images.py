"""From PNG files to finished epochs under IRM, against a plain loop in the manner of WILDS. It takes a GPU if it can.

python benchmarks/images.py [--images 9600] [--epochs 10] [--batch 96] [--networks resnet101 4xresnet18]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from joblib import Parallel, delayed
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from soundrisk import NeuralRisk
from soundrisk.nn import devices, objectives
from soundrisk.nn.images import moved
from soundrisk.nn.problem import Fit
from soundrisk.nn.team import ALONE
from soundrisk.nn.trainer import Trainer

NETWORKS = {"resnet101": {"encoder": "resnet101"}, "4xresnet18": {"encoder": "resnet18", "modules": 4, "top_k": 2}}
SITES, RATE = 3, 1e-4
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def patch(folder, row):
    """Pink noise with dark nuclei, more of them in a tumour, in a file of about Camelyon17's size."""
    random, y, site = np.random.default_rng(row), row // SITES % 2, row % SITES
    nuclei = gaussian_filter((random.random((96, 96)) < 0.004 * random.lognormal(0.5 * y, 0.4)) * 30.0, 2).clip(0, 1)
    pixels = [225 - 15 * site, 160, 205] - nuclei[..., None] * [130, 110, 60] + random.normal(0, 7, (96, 96, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path := Path(folder, f"{row}.png"))
    return str(path), y, site


def begin(table, settings, batch):
    """Our untrained network and its images. Both loops start from these weights, and train on the same rows."""
    model = NeuralRisk(objective="irm", stain=False, batch_size=batch, learning_rate=RATE, progress=False, **settings)
    problem = model.refitter(table[["path"]], table.y.to_numpy(float), table.site)
    return Fit(problem, np.arange(len(table)), np.ones(len(table)), DEVICE, ALONE).untrained(np.ones(len(table)))


def ours(table, settings, batch, epochs):
    with devices.training(DEVICE, threads=True):
        stage = begin(table, settings, batch)
        trainer, head, how = Trainer(stage.network, stage.lesson, stage.plan), stage.network.head, stage.lesson.how

        def objective(outputs, truth):
            penalty = objectives.mean_squares(head.slopes(outputs, outputs, truth, how), truth.site, None, SITES)
            return head.loss(outputs, truth, how).mean() + penalty

        for _ in range(epochs):
            yield trainer.run(len(trainer.batches.own[0]) // batch, objective)


class Files(torch.utils.data.Dataset):
    def __init__(self, table, pixels):
        self.rows = table.to_numpy().tolist()
        self.mean, self.sd = (torch.tensor(it)[:, None, None] for it in (pixels.mean, pixels.sd))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        path, y, site = self.rows[row]
        pixels = torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1).float()
        return (pixels - self.mean) / self.sd, float(y), site


def plain(table, stage, batch, epochs):
    network = stage.network.to(memory_format=torch.contiguous_format).train()
    files, workers = Files(table[stage.lesson.split.part != 0], stage.inputs.pixels), 4 * (DEVICE.type == "cuda")
    loader = torch.utils.data.DataLoader(
        files, batch, True, num_workers=workers, pin_memory=workers > 0, drop_last=True
    )
    optimiser = torch.optim.AdamW(network.parameters(), RATE, (0.9, 0.99), weight_decay=0.05)
    for _ in range(epochs):
        seen = []
        for x, y, site in loader:
            x, y, site = moved(x.to(DEVICE)), y.to(DEVICE).float(), site.to(DEVICE)
            logits, penalties = network.head(network.encoder.members[0](x)[None]).flatten(), []
            for own in (site == code for code in site.unique()):
                scale = torch.ones((), device=DEVICE, requires_grad=True)
                losses = cross_entropy(logits[own] * scale, y[own], reduction="none")
                halves = [torch.autograd.grad(losses[at::2].mean(), scale, create_graph=True)[0] for at in (0, 1)]
                penalties += [halves[0] * halves[1]] * (len(losses) > 1)
            total = cross_entropy(logits, y) + torch.stack(penalties).mean()
            optimiser.zero_grad()
            total.backward()
            optimiser.step()
            seen.append(total.item())
        yield np.mean(seen)


def timed(epochs):
    """Each epoch's mean objective, the seconds in all, and those of the last epoch."""
    ends, losses = [time.perf_counter()], []
    for loss in epochs:
        ends.append(time.perf_counter())
        losses.append(round(float(loss), 3))
    return losses, ends[-1] - ends[0], ends[-1] - ends[-2]


def main():
    parser = argparse.ArgumentParser()
    for name, default in ("--images", 9600), ("--epochs", 10), ("--batch", 96):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--networks", nargs="+", default=list(NETWORKS))
    options = parser.parse_args()
    batch, epochs = options.batch, options.epochs
    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU", torch.__version__, vars(options))
    # Neither loop pays for imports, or for the start of the GPU and its libraries.
    small = transformers.ResNetModel(transformers.ResNetConfig(depths=[1] * 4)).to(DEVICE)
    small(torch.zeros(2, 3, 32, 32, device=DEVICE)).pooler_output.sum().backward()
    torch.optim.AdamW(small.parameters()).step()
    with tempfile.TemporaryDirectory() as folder:
        made = Parallel(-1, backend="multiprocessing")(delayed(patch)(folder, row) for row in range(options.images))
        table = pd.DataFrame(made, columns=["path", "y", "site"])
        for name in options.networks:
            os.environ["SOUNDRISK_CACHE"] = str(Path(folder, name))  # empty, so that decoding is timed
            found = {"soundrisk": timed(ours(table, NETWORKS[name], batch, epochs))}
            stage = begin(table, NETWORKS[name], batch)
            found["plain"] = timed(plain(table, stage, batch, epochs))
            images = np.count_nonzero(stage.lesson.split.part) // batch * batch
            for loop, (losses, whole, last) in found.items():
                print(
                    f"{name} {loop}: {images * epochs / whole:,.1f} images/s, {images / last:,.1f} at the end", losses
                )
            ratios = np.divide(found["plain"][1:], found["soundrisk"][1:])
            print(f"{name}: ratio {ratios[0]:.2f}, and {ratios[1]:.2f} in the last epoch", flush=True)


if __name__ == "__main__":
    main()
