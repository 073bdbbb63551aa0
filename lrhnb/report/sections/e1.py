"""Parameters of the chapter `e1`, whose contexts, grid and thresholds its extensions share."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from lrhnb.arrays import Floats
from lrhnb.protocol.curves import grid
from lrhnb.protocol.thresholds import E1Thresholds
from lrhnb.report.sections.base import EXTENSION, Section, Source

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs


class E1(Section, E1Thresholds):
    kappa_max: float = Field(8.0, gt=0, le=1000, description="The sweep runs from −this to this.")
    kappa_step: float = Field(0.25, gt=0, description="The step between magnitudes.")
    context_count: int = Field(100, ge=2, le=10_000, description="Contexts for each concept.")
    context_tokens: int = Field(16, ge=1, le=8192, description="Tokens in a corpus context.")
    paired_contexts: Source | None = Field(
        "auto",
        description="For language concepts: `respondent`, a folder in their format, or null. "
        "`auto` is theirs when `concepts` is `respondent`, and otherwise none.",
    )
    capped_resamples: int = Field(
        20,
        ge=2,
        le=1000,
        description="Word-pair resamples under a soft cap, where each is a full sweep.",
        json_schema_extra=EXTENSION,
    )

    @property
    def kappas(self) -> Floats:
        return grid(-self.kappa_max, self.kappa_max, self.kappa_step)

    @model_validator(mode="after")
    def _grid_has_two_arms(self) -> Self:
        steps = round(self.kappa_max / self.kappa_step, 9)
        if steps % 1 or not self.break_points <= steps <= 500:
            raise ValueError(
                "kappa_max must be a whole number of kappa_steps, from break_points to 500"
            )
        return self

    def check(self, inputs: "Inputs") -> None:
        inputs.require("separable", "contexts")
        inputs.model.check_weights()
