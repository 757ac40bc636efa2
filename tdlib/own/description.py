"""A description file: a few lines of YAML that name a source of images, and say how to read it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from tdlib.checked import Checked
from tdlib.errors import InputError, match_name
from tdlib.files import read_yaml

LISTED = ["path", "label", "domain", "split", "group", "region", "mask", "boxes", "width", "height"]
LISTED += ["synonym", "verified"]
ROLES = [*LISTED, "prediction", "confidence"]
"""What a column can be for: in a listing, or only in a model's output."""
SUFFIXES = (".yaml", ".yml")
_LEVELS = ("domain", "label", "group", "split", "region", "image", "*")


def _existing(path: Path, info: ValidationInfo) -> Path:
    if not (path := (info.context or Path()) / Path(str(path).replace("\\", "/")).expanduser()).exists():
        raise ValueError(f"There is no file or folder {path}.")
    return path


_Place = Annotated[Path, AfterValidator(_existing)]
_OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Join(Checked, frozen=True):
    table: _Place
    by: dict[str, str] = Field({})
    """Each column of the first table, and the one of this table that it matches. If empty, all shared."""

    @field_validator("by", mode="before")
    @classmethod
    def _pair(cls, by: Any) -> Any:
        names = [by] if isinstance(by, str) else by
        listed = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return dict(zip(names, names, strict=True)) if listed else by


class Description(Checked, frozen=True):
    """With only a `source`, it reads as that path would. docs/own-images.md explains each key."""

    source: _Place
    images: _Place | None = None
    columns: dict[str, Annotated[list[str], _OneOrMore]] = Field({})
    join: Annotated[list[Join], _OneOrMore] = Field([], max_length=10)
    layout: list[str] = Field(["domain", "label", "image"])
    rename: dict[str, str] = Field({})
    detections: Annotated[list[_Place], _OneOrMore] = Field([])
    threshold: float | None = Field(None, ge=0, le=1)
    box_order: Literal["xyxy", "yxyx"] | None = None
    sequence_frames: Literal["all", "boxed"] = "all"
    model_labels: Literal["skip", "use"] = "skip"
    bits: int | None = Field(None, ge=8, le=16)
    domain_word: Annotated[list[Annotated[str, Field(pattern=r"^\w[\w '’-]{0,29}$")]], _OneOrMore] = Field(
        [], max_length=2
    )
    simulated: bool = False

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, list[str]]) -> dict[str, list[str]]:
        columns = {match_name("column", role, ROLES): names for role, names in columns.items()}
        for role, names in columns.items():
            corners = role == "boxes" and len(names) == 4
            if len(names) > 1 and role not in ("path", "label", "domain", "group") and not corners:
                raise ValueError(f"Give one column for {role}{', or four corners' * (role == 'boxes')}.")
        return columns

    @field_validator("layout", mode="before")
    @classmethod
    def _levels(cls, layout: Any) -> list[str]:
        if not isinstance(layout, str):
            raise ValueError("Write it as a path, such as label/domain/image.")
        levels = [match_name("level", each, _LEVELS) for each in re.split(r"[/\\]", layout.strip("/\\"))]
        named = [level for level in levels if level != "*"]
        if levels[-1] != "image" or len(set(named)) < len(named) or not {"domain", "label"} <= set(named):
            raise ValueError(
                "It must end in image, and name domain, label and any other level once. If no folder "
                "gives the domain, list the images in a manifest with the columns path, label and domain."
            )
        return levels

    def refuse(self, form: str, *but: str) -> None:
        """Refuse the keys that are particular to another format than this one."""
        if unused := sorted(self.model_fields_set & {"columns", "join", "layout", "box_order"} - {*but}):
            raise InputError(f"{self.source} is read as {form}, to which `{unused[0]}` does not apply.")


def describe(path: Path) -> Description:
    """The description that `path` is; or, for any other file or a folder, the one that only names it."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        return Description.model_construct(source=path)
    try:
        return Description.model_validate(read_yaml(path), context=path.parent)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = "".join(f"{part}: " for part in fault["loc"] if isinstance(part, str))
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        reason += "." * (reason[-1] != "?")
        raise InputError(f"{path} is read as a description file. {place}{reason}") from None
