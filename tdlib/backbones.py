"""What is known of a model before it is built. timm takes seconds to import, so only those who ask do."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import yaml

from tdlib.codehash import digest
from tdlib.errors import InputError, match_name

SMALL_CNN, HUB, LOCAL = "small_cnn", "hf-hub:", "local-dir:"
_HUB_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_MODEL_FILES = (".json", ".safetensors", ".bin", ".pth", ".tar")
_LAYER = re.compile(r"(torch\.nn|timm\.layers)\.[A-Z]\w*")
"""No other name is imported, since a stranger's `run.json` may hold any."""


class Scale(NamedTuple):
    """The mean and the deviation of red, green and blue, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


IMAGENET = Scale((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def configuration(model: str) -> dict[str, Any]:
    """What timm knows of the model's weights. An unknown name is refused, and no weights are fetched."""
    return (_ask_timm if model.startswith(LOCAL) else _ask_once)(model)


def _ask_timm(model: str) -> dict[str, Any]:
    if model == SMALL_CNN:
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
        meant = match_name("model", model, [SMALL_CNN, *timm.list_models(), *tagged])
        raise InputError(f"Unknown model {model!r}. Did you mean '{meant}'?")
    known = timm.get_pretrained_cfg(model)
    return known.to_dict() if known else {}


_ask_once = cache(_ask_timm)
"""The hub is slow to answer. A folder is read each time, since it may have been edited."""


def config_path(model: str) -> Path | None:
    """The `config.json` of a model from the hub or from a folder."""
    if model.startswith(HUB):
        from huggingface_hub import hf_hub_download

        repository, _, revision = model.removeprefix(HUB).partition("@")
        return Path(hf_hub_download(repository, "config.json", revision=revision or None))
    return Path(model.removeprefix(LOCAL), "config.json") if model.startswith(LOCAL) else None


def revision(model: str) -> str:
    """The commit that a model from the hub is at. The hub's cache names its folder so."""
    return path.parent.name if model.startswith(HUB) and (path := config_path(model)) else ""


def arguments_text(given: Any) -> str | None:
    """Keyword arguments for timm, from a mapping or from YAML, as JSON in one spelling."""

    def typed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(typed, value))
        with suppress(ValueError):
            return json.loads(str(value).lower().replace("none", "null"))
        if not re.fullmatch(r"\w*", str(value)) and not _LAYER.fullmatch(str(value)):
            raise ValueError(f"{value} is not a number, a word, or a class in torch.nn or timm.layers")
        return value

    with suppress(yaml.YAMLError):
        given = yaml.load(given, yaml.BaseLoader) if isinstance(given, str) else given
    if not isinstance(given := given or {}, dict):
        raise ValueError("it must be like {init_values: 1e-5}")
    if any(str(key).startswith(("pretrained", "checkpoint")) for key in given):
        raise ValueError("the settings model and pretrained choose the weights")
    return json.dumps({key: typed(given[key]) for key in sorted(given)}) if given else None


def arguments(model: str, given: str | None) -> dict[str, Any]:
    """For timm: those `given`, and what UNI states at the top of `config.json`, where timm does not look."""
    stated = json.loads(path.read_bytes()) if (path := config_path(model)) else {}
    return {key: stated[key] for key in ("init_values", "dynamic_img_size") if key in stated} | {
        key: resolve_name(value) if _LAYER.fullmatch(str(value)) else value
        for key, value in json.loads(given or "{}").items()
    }


def input_scale(model: str, pretrained: bool) -> Scale:
    """How a model's inputs are normalised: as its weights expect, or from scratch as ImageNet's are."""
    known = configuration(model) if pretrained else {}
    return Scale(tuple(known.get("mean", IMAGENET.mean)), tuple(known.get("std", IMAGENET.deviation)))


def located(model: Any, start: Path) -> Any:
    """With the path of a `local-dir:` model made absolute, from the folder `start`."""
    if not str(model).startswith(LOCAL):
        return str(model).replace("hf_hub:", HUB)  # timm takes either.
    return f"{LOCAL}{(start / Path(model.removeprefix(LOCAL)).expanduser()).absolute()}"


def names_weights(model: str) -> bool:
    """Whether the name is that of some weights, as `resnet50.tv_in1k` is, and not only of an architecture."""
    return model.startswith((HUB, LOCAL)) or "." in model


def weights_hash(model: str, pretrained: bool, fetch: bool = True) -> str:
    """Of the files that the model is built from. Without `fetch`, of those that are on this machine."""
    if model.startswith(LOCAL):
        return digest(local_hashes(model))[:16]
    if not pretrained or not (known := configuration(model)):
        return ""
    if not known.get("hf_hub_id"):  # timm's own addresses end with the hash of their file.
        return digest(known.get("url"))[:16]
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = known["hf_hub_id"].partition("@")
    stated = [known["hf_hub_filename"]] if known.get("hf_hub_filename") else []
    names = (*(f"{Path(name).stem}.safetensors" for name in stated), *stated, *_HUB_WEIGHTS)
    failure = _download(repository, revision or None, names) if fetch else ""
    for name in names:
        if isinstance(path := try_to_load_from_cache(repository, name, revision=revision or None), str):
            return digest([_hash(Path(path)), input_scale(model, True)])[:16]
    if fetch:
        raise InputError(
            f"The pretrained weights of {model} cannot be had ({failure:.200}). Download them once with a "
            "connection, or train from scratch with --set pretrained=false."
        )
    return ""


@cache
def _download(repository: str, revision: str | None, names: tuple[str, ...]) -> str:
    """Bring the cache up to date, as timm is about to. If none of the files can be had, say why."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for name in names:
        try:
            hf_hub_download(repository, name, revision=revision)
            return ""
        except Exception as error:  # The hub's client and the cache each raise their own.
            reason = f"{type(error).__name__}: {error}".partition("\n")[0]
            if not isinstance(error, EntryNotFoundError):
                break
    return reason


def local_hashes(model: str) -> list[str]:
    files = sorted(Path(model.removeprefix(LOCAL)).glob("*"))
    return [_hash(path) for path in files if path.suffix in _MODEL_FILES]


def _hash(path: Path) -> str:
    return _hash_once(path.resolve(), path.stat().st_mtime_ns, path.stat().st_size)


@cache
def _hash_once(path: Path, changed: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
