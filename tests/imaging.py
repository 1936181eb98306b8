"""Small images and encoders for the tests."""

import numpy as np
import pandas as pd
from PIL import Image


def blobs(rows, side=16, seed=0):
    """Noise with a central square, whose brightness is the true log-odds."""
    random = np.random.default_rng(seed)
    score = random.normal(0, 2, rows)
    images = random.normal(100, 12, (rows, side, side))
    images[:, side // 4 : -side // 4, side // 4 : -side // 4] += 18 * score[:, None, None]
    return images.clip(0, 255).astype(np.uint8), (random.logistic(size=rows) < score) * 1, score


def manifest(folder, rows=150, side=32, seed=0):
    """Those as PNG files at three sites, with an age that matters too, and times."""
    (images, _, score), random = blobs(rows, side, seed), np.random.default_rng(seed + 1)
    (folder / "scans").mkdir(parents=True)
    for row, image in enumerate(images):
        Image.fromarray(image).save(folder / "scans" / f"{row}.png")
    age = random.normal(60, 10, rows).round()
    score = score + 0.2 * (age - 60)
    time, end = random.exponential(np.exp(-score / 2)), random.exponential(3, rows)
    table = pd.DataFrame(
        {
            "path": [f"scans/{row}.png" for row in range(rows)],
            "site": np.resize(["north", "south", "west"], rows),
            "age": age,
            "death": (random.logistic(size=rows) < score) * 1,
            "status": (time <= end) * 1,
            "years": np.minimum(time, end),
        }
    )
    table.to_csv(folder / "manifest.csv", index=False)
    return table.assign(path=[str(folder / it) for it in table.path])


def backbone(folder, kind="resnet"):
    """The folder of a tiny model with random weights, laid out like a pretrained one."""
    import torch
    import transformers

    torch.manual_seed(0)
    blocks = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}
    if kind == "resnet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    else:
        config = transformers.AutoConfig.for_model(kind, intermediate_size=16, **blocks)
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(folder / kind)
    return str(folder / kind)
