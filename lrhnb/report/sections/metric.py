"""Parameters of the chapter `metric`, on which all of Part I rests."""

from pydantic import Field

from lrhnb.protocol.directions import FAMILIES
from lrhnb.report.sections.base import EXTENSION, ConceptSection


class Metric(ConceptSection):
    min_pairs: int = Field(3, ge=1, description="A concept that keeps fewer is unmeasurable.")
    families: dict[str, list[str]] = Field(
        FAMILIES,
        description="Concepts of one family are not separable. A member is a concept's name, "
        "or the part of it before ` - `.",
    )
    separable: list[tuple[str, str]] | None = Field(
        None, description="The separable pairs of concepts, in place of `families`."
    )
    resamples: int = Field(
        1000,
        ge=2,
        le=10_000,
        description="Resamples of the word pairs, in every chapter.",
        json_schema_extra=EXTENSION,
    )
    control_draws: int = Field(
        20, ge=1, le=1000, description="Draws of each random control.", json_schema_extra=EXTENSION
    )
