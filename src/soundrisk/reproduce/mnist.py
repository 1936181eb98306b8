"""MNIST, and its coloured form (Arjovsky et al. 2019), in which colour is a shortcut."""

import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from sklearn.datasets import fetch_openml

from soundrisk.arrays import Ints
from soundrisk.errors import DataError

_IDX = {"x_train": "train-images", "y_train": "train-labels", "x_test": "t10k-images", "y_test": "t10k-labels"}
_FORMS = "Give --data an .npz file with x_train, y_train, x_test and y_test, or the folder of the four idx files."
LABEL_NOISE, TEST_FLIP = 0.25, 0.9


@dataclass(frozen=True)
class Coloured:
    """Images with two channels, their labels, colours and sites."""

    X: np.ndarray
    y: Ints
    colour: Ints
    site: Ints

    def __getitem__(self, rows: np.ndarray) -> Coloured:
        return Coloured(self.X[rows], self.y[rows], self.colour[rows], self.site[rows])


def read(path: Path | None) -> dict[str, np.ndarray]:
    """The four arrays, as bytes. Without a path they are fetched from OpenML, and kept in scikit-learn's cache."""
    try:
        if path is None:
            x, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
            found = {"x_train": x[:60_000], "y_train": y[:60_000], "x_test": x[60_000:], "y_test": y[60_000:]}
        elif path.is_dir():
            found = {name: _idx(path, start) for name, start in _IDX.items()}
        else:
            with np.load(path) as arrays:
                found = {name: arrays[name] for name in _IDX}
        return {
            name: it.astype(np.uint8).reshape(len(found["y" + name[1:]]), *(28, 28) * (name[0] == "x"))
            for name, it in found.items()
        }
    except (OSError, EOFError, KeyError, ValueError, TypeError, BadZipFile) as error:
        raise DataError(f"MNIST could not be read from {path or 'OpenML'} ({error}). {_FORMS}") from error


def _idx(folder: Path, start: str) -> np.ndarray:
    file = next((it for it in sorted(folder.rglob(f"{start}*ubyte*")) if it.is_file()), None)
    if file is None:
        raise FileNotFoundError(f"it has no file {start}-idx...")
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    return np.frombuffer(content, np.uint8, offset=16 if "images" in start else 8)


def environments(
    mnist: dict[str, np.ndarray],
    seed: int,
    *,
    interleaved: bool = False,
    flips: Sequence[float] = (0.1, 0.2),
    label: Callable[[Ints], np.ndarray] = lambda digit: digit < 5,
) -> tuple[Coloured, Coloured, Coloured]:
    """Five sixths of the training images, the other sixth for validation, and the test images with colour reversed.

    At each site the colour is the label, but for a share `flips`. Sites are drawn at random, or `interleaved`: the even
    and the odd rows, whose handwriting differs, each shared among half of the sites.
    """
    random, rows = np.random.default_rng(seed), len(mnist["y_train"])
    site = random.permutation(rows) % len(flips)
    if interleaved:
        odd = np.arange(rows) % 2
        site = odd + 2 * random.integers((len(flips) + 1 - odd) // 2)

    def coloured(part: str, site: Ints, flips: Sequence[float]) -> Coloured:
        y = label(mnist[f"y_{part}"]) ^ (random.random(len(site)) < LABEL_NOISE)
        colour = y ^ (random.random(len(site)) < np.array(flips)[site])
        return Coloured(
            mnist[f"x_{part}"][:, None] * np.column_stack([colour, ~colour])[..., None, None], y * 1, colour * 1, site
        )

    known, validating = coloured("train", site, flips), random.permutation(rows) % 6 == 0
    return known[~validating], known[validating], coloured("test", np.zeros(len(mnist["y_test"]), int), [TEST_FLIP])
