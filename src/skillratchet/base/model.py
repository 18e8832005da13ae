"""The base of every model, and validation errors restated for the file's author."""

import reprlib
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from skillratchet.base import limits
from skillratchet.base.canonical import canonical
from skillratchet.base.errors import ErrorCode, Refusal


class Model(BaseModel):
    """A frozen record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    def to_bytes(self) -> bytes:
        return canonical(self.to_json())

    def as_stated(self) -> bytes:
        """Canonical JSON without defaults, so that a key added later leaves these bytes alone."""
        return canonical(self.model_dump(mode="json", exclude_unset=True))


class Written(Model):
    """A model that people write: nothing is coerced, and every number is finite."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class Notice(Model):
    """A warning. `code` is stable; `message` is for people."""

    code: str
    message: str


def optional(default: Any = None, description: str | None = None) -> Any:
    """A field that is left out at its default, so that records from before it keep their bytes."""
    return Field(default, description=description, exclude_if=lambda value: value == default)


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE = BeforeValidator(_whole)
"""Put bounds before it. After it, they would be left out of the JSON schema."""
Count = Annotated[int, Field(ge=0, le=int(limits.MAGNITUDE)), WHOLE]
Positive = Annotated[int, Field(ge=1, le=int(limits.MAGNITUDE)), WHOLE]
SchemaVersion = Annotated[int, Field(ge=1, le=1), WHOLE]
Number = Annotated[float, Field(ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
Amount = Annotated[float, Field(ge=0, le=limits.MAGNITUDE)]
Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(pattern=r"\S")]
Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

BUILT_IN, OPEN_FORM = "(built in)", "(open form)"
"""The tags of a union that is open to other kinds. They are no part of a place in a file."""

M = TypeVar("M", bound=BaseModel)


def parse(model: type[M], data: object, source: str, code: ErrorCode) -> M:
    """Validate `data`, or refuse with each problem's place and mend."""
    if not isinstance(data, dict):
        raise Refusal(code, f"{source}: expected an object of keys and values at the top.")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        found = sorted(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        problems = [_explain(model, item) for item in found[:8]]
        raise Refusal(code, f"{source}: {'; '.join(problems)}.", problems=problems) from None


def _explain(model: type[BaseModel], error: ErrorDetails) -> str:
    location = tuple(part for part in error["loc"] if part not in (BUILT_IN, OPEN_FORM))
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    if error["type"] == "extra_forbidden":
        import difflib

        known = _keys_at(model, location[:-1])
        close = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
        mend = f"did you mean `{close[0]}`?" if close else f"known keys: {', '.join(known)}"
        return f"unknown key `{place}` ({mend})"
    if error["type"] == "missing":
        return f"`{place}` is missing"
    if error["type"] == "union_tag_not_found":
        return f"`{place}.kind` is missing"
    if error["type"] == "union_tag_invalid":
        return f"`{place}.kind` should be one of {error['ctx']['expected_tags']}"
    if error["type"] == "value_error":
        reason = error["msg"].removeprefix("Value error, ")
        return f"`{place}`: {reason}" if place else reason
    if error["type"] == "string_pattern_mismatch" and not str(error["input"]).strip():
        return f"`{place}` is empty"
    wanted = "should be an object" if error["type"] == "model_type" else error["msg"]
    return f"`{place}` {wanted.removeprefix('Input ')}, not {reprlib.repr(error['input'])}"


def _keys_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    """The keys that `model` accepts at `location`.

    Each part of `location` is a field, a list position, or the `kind` that picks from a union.
    """
    models = [model]
    for part in map(str, location):
        if len(models) > 1:
            models = [
                m for m in models if part in get_args(m.model_fields["kind"].annotation)
            ] or models
        elif part in models[0].model_fields:
            models = _models_in(models[0].model_fields[part].annotation) or models
    return [field.alias or name for name, field in models[0].model_fields.items()]


def _models_in(annotation: object) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in get_args(annotation) for model in _models_in(part)]
