"""The base of every settings, policy and scenario model."""

from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from xapp.errors import InputError

ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
"""Makes a `Literal` of lower-case words ignore letter case and surrounding spaces."""


class Model(BaseModel):
    """Frozen, with no unknown keys and no NaN. A field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def validate_input(cls, data: object, source: str) -> Self:
        """Validate `data`, or raise an `InputError` that names `source` and the field."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{source}: {describe_validation_error(error)}") from None

    @classmethod
    def build_draft7_schema(cls) -> dict[str, Any]:
        """Build the JSON Schema in draft 7, which the onboarder and the A1 mediator read."""
        schema = cls.model_json_schema(ref_template="#/definitions/{model}")
        if "$defs" in schema:
            schema["definitions"] = schema.pop("$defs")
        return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def describe_validation_error(error: ValidationError) -> str:
    """Format the first error of a failed validation as one line."""
    detail = error.errors()[0]
    field = ".".join(str(part) for part in detail["loc"])
    if detail["type"] == "extra_forbidden":
        return f"unknown key {field!r}"
    message = detail["msg"].removeprefix("Value error, ")
    if not isinstance(detail["input"], dict | list):
        message += f", got {repr(detail['input'])[:60]}"
    return f"{field}: {message}" if field else message
