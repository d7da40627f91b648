"""The model base class, and the scalar types that the kinds share."""

import re
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any, Generic, Self, TypeVar

import durationpy
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
)
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema, from_json, to_json

GROUP = "trainingclusters.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"


class Model(BaseModel):
    """The base of all models: frozen, camelCase on the wire, and tolerant of unknown fields."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    def replace(self, **changes: object) -> Self:
        """A copy with some fields replaced. The new values are not validated."""
        return self.model_copy(update=changes)

    def to_wire(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)


M = TypeVar("M", bound=Model)


@dataclass(frozen=True, slots=True)
class Packed(Generic[M]):
    """A model as compressed JSON: it takes about a fortieth of the memory, and is compared as bytes."""

    model: type[M]
    data: bytes

    def unpack(self) -> M:
        return self.model.model_validate_json(zlib.decompress(self.data))

    def to_wire(self) -> dict[str, Any]:
        document: dict[str, Any] = from_json(zlib.decompress(self.data))
        return document

    def with_wire(self, document: dict[str, Any]) -> "Packed[M]":
        """The same type with other content, which is not validated."""
        return Packed(self.model, zlib.compress(to_json(document), 1))


def pack(value: M) -> Packed[M]:
    return Packed(type(value), zlib.compress(value.to_json(), 1))


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A CEL rule for the API server, as `Annotated` metadata."""

    rule: str
    message: str

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        result = handler(schema)
        rules = [*result.get("x-kubernetes-validations", []), {"rule": self.rule, "message": self.message}]
        return {**result, "x-kubernetes-validations": rules}


@dataclass(frozen=True, kw_only=True)
class Matches(Rule):
    """A pattern that both the API server and the model enforce, with one message for both."""

    pattern: str

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def _check(self, value: str) -> str:
        if not re.fullmatch(self.pattern, value):
            raise ValueError(self.message)
        return value


def matches(pattern: str, message: str) -> Matches:
    return Matches(rule=f"self.matches(r'^({pattern})$')", message=message, pattern=pattern)


class _Set:
    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return {**handler(schema), "x-kubernetes-list-type": "set"}

    def _check(self, values: tuple[object, ...]) -> tuple[object, ...]:
        if len(set(values)) < len(values):
            raise ValueError("has a value twice")
        return values


SET = _Set()
"""`Annotated` metadata for a list that holds no value twice."""


def immutable(*fields: str) -> list[dict[str, str]]:
    """CEL rules that make fields of a spec immutable.

    They go on the spec, because a rule on the field itself does not run when the field is added or removed.
    """
    return [
        {
            "rule": f"has(self.{name}) == has(oldSelf.{name})"
            f" && (!has(self.{name}) || self.{name} == oldSelf.{name})",
            "message": f"{name} is immutable: delete the object and create it again",
        }
        for name in fields
    ]


@lru_cache(maxsize=256)
def duration(text: str) -> timedelta:
    """Parses a duration in Go's notation, such as 1h30m."""
    parsed: timedelta = durationpy.from_str(text)
    return parsed


_DURATION = r"([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}"


def duration_between(least: str, most: str) -> Matches:
    """`Annotated` metadata for a duration, which stays a string so that it is echoed as it was typed."""

    class Bounded(Matches):
        def _check(self, value: str) -> str:
            if not duration(least) <= duration(super()._check(value)) <= duration(most):
                raise ValueError(self.message)
            return value

    return Bounded(
        rule=f"self.matches(r'^{_DURATION}$')"
        f" && duration(self) >= duration('{least}') && duration(self) <= duration('{most}')",
        message=f"must be a duration from {least} to {most}, written like 30s, 5m or 1h30m",
        pattern=_DURATION,
    )


Duration = Annotated[str, Field(max_length=64), duration_between("0s", "8760h")]


def to_second(time: datetime) -> datetime:
    """The time in UTC, rounded down to the second, as Kubernetes stores it."""
    try:
        return time.astimezone(UTC).replace(microsecond=0)
    except OverflowError as error:
        raise ValueError("the time is out of range") from error


Time = Annotated[AwareDatetime, AfterValidator(to_second)]


def stamp(time: datetime) -> str:
    """The time as an RFC 3339 timestamp, such as 2026-01-31T12:00:00Z."""
    return to_second(time).isoformat().replace("+00:00", "Z")


def earliest(*times: datetime | None) -> datetime | None:
    return min((time for time in times if time is not None), default=None)


def latest(*times: datetime | None) -> datetime | None:
    return max((time for time in times if time is not None), default=None)


def clip(text: str, limit: int) -> str:
    """One printable line of at most `limit` characters: remote text ends up in terminals and logs."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def clip_middle(text: str, limit: int) -> str:
    """Like `clip`, for a refusal. It begins with who refused, and the reason often follows a long quote."""
    head = limit // 3
    return clip(text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}", limit)


@dataclass(frozen=True)
class _Clipped:
    """`Annotated` metadata that passes a string through `clip`, where a length limit would refuse it."""

    limit: int

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        # Nearly every string is short ASCII, and passes without a call into Python.
        plain = core_schema.str_schema(max_length=self.limit, pattern="^[ -~]*$")
        other = core_schema.no_info_before_validator_function(self._clip, core_schema.str_schema())
        return core_schema.union_schema(
            [plain, other],
            mode="left_to_right",
            custom_error_type="string_type",
            serialization=core_schema.simple_ser_schema("str"),
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return {"type": "string"}

    def _clip(self, value: object) -> object:
        return clip(value, self.limit) if isinstance(value, str) else value


# Every string in a status has one of these types, so no provider can make one long or unprintable.
ShortText = Annotated[str, _Clipped(253)]
LineText = Annotated[str, _Clipped(512)]
LongText = Annotated[str, _Clipped(2048)]

# Bounded so that sums over any fleet still fit the API server's 64-bit integers.
Count = Annotated[int, Field(ge=0, le=10**15)]
MAX_SIZE = 10**7
Size = Annotated[int, Field(ge=0, le=MAX_SIZE)]


def explain_spec(error: ValidationError) -> str:
    """Lists each invalid field of a spec with the reason, on one line and without the values."""
    return "; ".join(
        f"{'.'.join(map(str, ('spec', *each['loc'])))}: {each['msg'].removeprefix('Value error, ')}"
        for each in error.errors()
    )
