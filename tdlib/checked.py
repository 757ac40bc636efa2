"""The base of the models that read what a person wrote in a file."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator

from tdlib.errors import InputError, bad_value, match_name


class Checked(BaseModel, frozen=True):
    """Its keys may be spelt in any letter case. An unknown one is refused, with the nearest that is known."""

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise InputError(f"Write lines of `key: value`, with the keys {', '.join(cls.model_fields)}.")
        return {match_name("key", key, cls.model_fields): value for key, value in given.items()}

    @classmethod
    def read(cls, given: Any) -> Self:
        """Validate, and word the first fault as an InputError."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            cause = error.errors()[0].get("ctx", {}).get("error")
            raise cause if isinstance(cause, InputError) else bad_value(error) from None
