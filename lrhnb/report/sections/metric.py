"""Parameters of the chapter `metric`, on which all of Part I rests."""

from typing import TYPE_CHECKING

from pydantic import Field

from lrhnb.protocol.directions import FAMILIES
from lrhnb.report.sections.base import Section

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs


class Metric(Section):
    min_pairs: int = Field(3, ge=1, description="A concept that keeps fewer is unmeasurable.")
    families: dict[str, list[str]] = Field(
        FAMILIES,
        description="Concepts of one family are not separable. A member is a concept's name, "
        "or the part of it before ` - `.",
    )
    separable: list[tuple[str, str]] | None = Field(
        None, description="The separable pairs of concepts, in place of `families`."
    )

    def check(self, inputs: "Inputs") -> None:
        inputs.require("separable")
