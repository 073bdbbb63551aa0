"""Parameters of the chapter `ricci_flow`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from lrhnb.report.sections.base import Section

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs


class RicciFlow(Section):
    neighbours: int = Field(10, ge=2, le=32, description="k of the nearest-neighbour graph.")
    nulls: int = Field(19, ge=2, le=999, description="Gaussian twins of the cloud.")
    steps: int = Field(10, ge=1, le=1000, description="Of the flow. `homology` uses the same flow.")
    eta: float = Field(0.1, ge=0, description="η, the flow's step size.")
    other_etas: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        (1.0, 5.0), max_length=5, description="Further step sizes, drawn beside it."
    )

    def check(self, inputs: "Inputs") -> None:
        inputs.pair.check()
