"""Parameters of the chapter `e2b`."""

from typing import Self

from pydantic import Field, model_validator

from lrhnb.arrays import Floats
from lrhnb.protocol.curves import grid
from lrhnb.protocol.thresholds import E2bThresholds
from lrhnb.report.sections.base import EXTENSION, ConceptSection


class E2b(ConceptSection, E2bThresholds):
    p_min: float = Field(0.0, ge=-3, le=1, description="The first exponent.")
    p_max: float = Field(1.5, ge=1, le=3, description="The last exponent.")
    p_step: float = Field(0.05, ge=0.001, le=1, description="The step between exponents.")
    nonsense_draws: int = Field(
        20,
        ge=1,
        le=1000,
        description="Draws of each control, such as a set of random word pairs.",
        json_schema_extra=EXTENSION,
    )

    @property
    def exponents(self) -> Floats:
        return grid(self.p_min, self.p_max, self.p_step)

    @model_validator(mode="after")
    def _grid_serves_the_rule(self) -> Self:
        low, high = self.window
        if not self.p_min <= low <= 1 <= high <= self.p_max:
            raise ValueError("the window must contain 1 and lie between p_min and p_max")
        for p in (1.0, *self.probes):
            if p not in self.exponents:
                raise ValueError(f"the grid of exponents must contain p = {p:g}, which is read")
        return self
