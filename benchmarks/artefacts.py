"""A study of real images, MNIST's handwritten digits as PNG files, whose sites and artefacts are SIMULATED.

python benchmarks/artefacts.py MNIST.npz OUT

The outcome is a digit over 4, wrong for one image in ten. Each site has its own contrast and noise. A white label in a
corner goes with the outcome at three sites, and against it at the fourth.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import soundrisk

SITES = {
    "A": (1.0, 5, 0.97),
    "B": (0.6, 10, 0.9),
    "C": (0.8, 25, 0.75),
    "D": (0.7, 15, 0.1),
}  # contrast, noise, agreement

digits, out, random, rows = np.load(sys.argv[1]), Path(sys.argv[2]), np.random.default_rng(0), []
(out / "images").mkdir(parents=True, exist_ok=True)
for row, (image, digit) in enumerate(zip(digits["x_train"][:8000], digits["y_train"], strict=False)):
    site, (contrast, noise, agreement) = list(SITES.items())[row % len(SITES)]
    y = (digit > 4) != (random.random() < 0.1)
    label, pixels = y == (random.random() < agreement), contrast * image + random.normal(20, noise, image.shape)
    pixels[1:6, 1:6] += 255 * label
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(out / (path := f"images/{row}.png"))
    rows.append({"path": path, "y": y, "site": f"simulated {site}", "label": label})
pd.DataFrame(rows).to_csv(manifest := out / "manifest.csv", index=False)
found = soundrisk.study(manifest, image="path", outcome="y", site="site", model="neural:encoder=cnn,objective=stable")
print(found, found.save(out / "results"), sep="\n")
print(
    found.metrics.query("scope == 'site' and metric == 'auc'")
    .pivot(index="group", columns="model", values="estimate")
    .round(2)
    .to_string()
)
