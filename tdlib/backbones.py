"""What is known of a model from its name alone. timm takes seconds to import, so only those who ask do."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tdlib.errors import InputError, match_name

HUB, LOCAL = "hf-hub:", "local-dir:"
_MODEL_FILES = (".json", ".safetensors", ".bin", ".pth", ".tar")


class Scale(NamedTuple):
    """The mean and the deviation of red, green and blue, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


IMAGENET = Scale((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def configuration(model: str) -> dict[str, Any]:
    """What timm knows of the model's weights. An unknown name is refused, and no weights are fetched."""
    if model == "small_cnn":
        return {}
    import timm
    from timm.models import _hub

    try:
        if model.startswith(HUB):
            return _hub.load_model_config_from_hf(model.removeprefix(HUB))[0]
        if model.startswith(LOCAL):
            return _hub.load_model_config_from_path(model.removeprefix(LOCAL))[0]
    except KeyError:
        raise InputError(
            f"{model} is not in timm's format: its config.json names no `architecture`."
        ) from None
    except Exception as error:  # The hub's client and the cache each raise their own.
        advice = " Check its name and your connection; for a gated model, run `hf auth login`."
        reason = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
        raise InputError(f"Cannot read {model} ({reason}).{advice * model.startswith(HUB)}") from None
    tagged = timm.list_pretrained()
    if model not in tagged and not timm.is_model_pretrained(model) and model not in timm.list_models():
        meant = match_name("model", model, ["small_cnn", *timm.list_models(), *tagged])
        raise InputError(f"Unknown model {model!r}. Did you mean '{meant}'?")
    about = timm.get_pretrained_cfg(model)
    return about.to_dict() if about else {}


@cache
def input_scale(model: str, pretrained: bool) -> Scale:
    """How a model's inputs are normalised: as its weights expect, or from scratch as ImageNet's are."""
    about = configuration(model) if pretrained else {}
    return Scale(tuple(about.get("mean", IMAGENET.mean)), tuple(about.get("std", IMAGENET.deviation)))


def located(model: Any, start: Path) -> Any:
    """With the path of a `local-dir:` model made absolute, from the folder `start`."""
    if not str(model).startswith(LOCAL):
        return model
    return f"{LOCAL}{(start / Path(model.removeprefix(LOCAL)).expanduser()).absolute()}"


def identity(model: str) -> str:
    """The name; or for a folder, a hash of its content, since a run's identity holds no paths."""
    if not model.startswith(LOCAL):
        return model
    files = sorted(path for path in Path(model.removeprefix(LOCAL)).glob("*") if path.suffix in _MODEL_FILES)
    return LOCAL + "".join(_hash(path, path.stat().st_mtime_ns) for path in files)


@cache
def _hash(path: Path, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
