"""Image encoders from the transformers library: pretrained ones, and ResNets from scratch."""

import inspect
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import safetensors.torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
lazy import transformers

from soundrisk.errors import DataError, MissingExtra

DEFAULT = "facebook/dinov2-small"
_BASIC = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512]}
RESNETS: dict[str, dict[str, Any]] = {
    "resnet18": {"depths": [2, 2, 2, 2], **_BASIC},
    "resnet34": {"depths": [3, 4, 6, 3], **_BASIC},
    "resnet50": {"depths": [3, 4, 6, 3]},
    "resnet101": {"depths": [3, 4, 23, 3]},
}
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# Settings that could name code or files elsewhere, and the labels of a head that is not used.
_UNSAFE = ("_", "auto_map", "attn_implementation", "experts_implementation", "quantization", "id2label", "label2id")


class Backbone(nn.Module):
    """From standardised images to a row of features each. `scaling` is a pretrained one's mean and SD, from 0 to 1."""

    def __init__(self, model: Any, scaling: tuple[list[float], list[float]] | None = None) -> None:
        super().__init__()
        self.model, self.scaling = model, scaling
        patch = getattr(model.config, "patch_size", 1)
        self.patch, self.channels = patch if isinstance(patch, int) else 1, getattr(model.config, "num_channels", 3)
        self.options = dict.fromkeys(
            {"interpolate_pos_encoding"} & {*inspect.signature(model.forward).parameters}, True
        )

    @classmethod
    def resnet(cls, name: str, channels: int) -> Self:
        """With random weights."""
        return cls.from_config({"model_type": "resnet", "num_channels": channels, **RESNETS[name]})

    @classmethod
    def pretrained(cls, name: str) -> Self:
        """From a folder, or from Hugging Face and its cache. No code of the model's own is run."""
        source = str(folder) if (folder := Path(name).expanduser()).is_dir() else name
        with _library() as library:
            try:
                found = library.AutoModel.from_pretrained(
                    source, dtype="float32", trust_remote_code=False, output_loading_info=True
                )
                _safe(found[0].config.to_dict())  # or it could not be saved
            except (OSError, ValueError, ImportError) as error:
                raise DataError(
                    f"The encoder '{name}' could not be loaded: {str(error).strip().splitlines()[0]}\nGive the name "
                    f"of a model on Hugging Face, its folder on a machine that is offline, or one of cnn, "
                    f"{', '.join(RESNETS)}."
                ) from error
            model = _whole(*found)
            if model.main_input_name != "pixel_values":
                raise DataError(f"The encoder '{name}' does not take images alone. Choose one such as {DEFAULT}.")
            try:
                told = library.ImageProcessingMixin.get_image_processor_dict(source)[0]
            except OSError:
                told = {}
        return cls(model, (told.get("image_mean") or _IMAGENET[0], told.get("image_std") or _IMAGENET[1]))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """With random weights."""
        with _library() as library:
            return cls(library.AutoModel.from_config(library.AutoConfig.for_model(**_safe(config)), dtype="float32"))

    @property
    def config(self) -> dict[str, Any]:
        return _safe(json.loads(self.model.config.to_json_string(use_diff=False)))

    @property
    def pace(self) -> float:
        """Its share of the learning rate. Pretrained weights should move little, and a transformer's least."""
        convolutional = sum(isinstance(part, nn.Conv2d) for part in self.modules()) > 4
        return 1 if self.scaling is None else 0.1 if convolutional else 0.02

    def forward(self, x: Tensor) -> Tensor:
        if (sides := [-(-side // self.patch) * self.patch for side in x.shape[2:]]) != list(x.shape[2:]):
            x = interpolate(x, sides, mode="bilinear")
        found = self.model(x.expand(-1, self.channels, -1, -1), **self.options)
        if (pooled := getattr(found, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        states = found.last_hidden_state
        return states.mean((2, 3)) if states.ndim == 4 else states[:, 0]

    def published_weights(self) -> dict[str, Tensor]:
        """Under the names of the library's files, which outlast its releases. Those of `state_dict` do not."""
        with _library(), tempfile.TemporaryDirectory() as folder:
            self.model.save_pretrained(folder, max_shard_size="1000GB")
            return safetensors.torch.load(Path(folder, "model.safetensors").read_bytes())

    def restore(self, weights: dict[str, Tensor]) -> None:
        """From `published_weights`."""
        with _library():
            found = type(self.model).from_pretrained(
                None, config=self.model.config, state_dict=weights, output_loading_info=True
            )
        self.model = _whole(*found)


def _whole(model: Any, loading: dict[str, Any]) -> Any:
    """A classifier's files often lack the pooling layer, which is then left out. Any other gap is an error."""
    missing = sorted(loading["missing_keys"])
    if lacking := [name for name in missing if not name.startswith("pooler.") and "num_batches" not in name]:
        raise DataError(f"The encoder's files lack some of its weights, such as {lacking[0]}. Fetch it again.")
    if any(name.startswith("pooler.") for name in missing):
        model.pooler = None
    return model


def _safe(config: Mapping[str, Any]) -> dict[str, Any]:
    if "timm" in str(config.get("model_type")) or config.get("backbone") or config.get("use_pretrained_backbone"):
        raise ValueError("its encoder is built by another library, or from another model's files")
    kept = {name: value for name, value in config.items() if not name.startswith(_UNSAFE)}
    return {name: _safe(value) if isinstance(value, dict) else value for name, value in kept.items()}


@contextmanager
def _library() -> Iterator[Any]:
    """transformers, without its reports on loading."""
    if find_spec("transformers") is None:
        raise MissingExtra.of("Pretrained encoders and ResNets need", "transformers", "images")
    logging = transformers.logging
    level, hook = (
        logging.get_verbosity(),
        logging.set_tqdm_hook(lambda make, given, named: make(*given, **named | {"disable": True})),
    )
    logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)
