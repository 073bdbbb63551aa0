"""What every section of the parameters has in common."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    WrapSerializer,
    field_validator,
)

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs


def _rewritten_by(key: str) -> WrapSerializer:
    # `as_text` declines a list, so that in `Source | list[Source]` the second member gets it.
    def serialise(
        value: str, as_text: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> str:
        return (info.context or {}).get(key, str)(as_text(value))

    return WrapSerializer(serialise)


#: A value that may be a local path. A run is identified by the file's content, and its output
#: never shows the folders above it.
Source = Annotated[str, Field(min_length=1), _rewritten_by("source")]
ModelSource = Annotated[str, Field(min_length=1), _rewritten_by("model")]

#: Pass as `json_schema_extra` for a field of a protocol chapter that no verdict depends on.
#: Changing any other field there is a deviation.
EXTENSION: dict[str, Any] = {"extension": True}


class Section(BaseModel):
    """Validated, immutable parameters in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _plain(cls, value: Any, info: ValidationInfo) -> Any:
        default = cls.model_fields[str(info.field_name)].default
        if isinstance(value, bool) and not isinstance(default, bool):
            raise ValueError("it cannot be true or false (quote a word such as 'no')")
        # A YAML heading with nothing below it is an empty section.
        return {} if value is None and isinstance(default, Section) else value

    def check(self, inputs: "Inputs") -> None:
        """Open every input that the chapter will read, and raise `LrhnbError` if one is bad."""


class ConceptSection(Section):
    """The section of a chapter that compares separable concepts."""

    def check(self, inputs: "Inputs") -> None:
        inputs.require("separable")
