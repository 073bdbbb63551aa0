"""Parameters of the chapter `power`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from lrhnb.protocol.planted import Breaks
from lrhnb.protocol.power import TRUE
from lrhnb.report.sections.base import Section

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs


class Power(Section):
    replicates: int = Field(
        100, ge=2, le=2000, description="Sets of concepts in each world, at each noise."
    )
    noises: list[Annotated[float, Field(ge=0, le=10)]] = Field(
        [0.0, 0.1, 0.2, 0.5, 1.0],
        min_length=1,
        max_length=20,
        description="The median concept's noise, relative to its signal. The model's is added.",
    )
    cosine: float = Field(
        0.2,
        gt=0,
        lt=1,
        description="`regions` and `frequency`: the concepts' cosine under half of the tokens.",
    )
    exponent: float = Field(
        0.7, ge=-3, le=3, description="`exponent`: the p at which concepts are orthogonal."
    )
    turn: float = Field(4.0, gt=0, description="`readout`: the |κ| at which it turns back.")
    leak: float = Field(
        0.5, ge=0, description="`readout`: logits that leak to other concepts for each unit of κ."
    )
    gain: float = Field(
        20.0, gt=0, description="Logits that a steered concept gains for each unit of κ."
    )
    margin: float = Field(
        0.5,
        gt=0,
        le=1,
        description="Noise-free test: the LRH needs a fall at 1 − this and a rise at 1 + this.",
    )
    level: float = Field(0.05, gt=0, lt=0.5, description="Noise-free test: its false alarm rate.")

    @property
    def worlds(self) -> dict[str, Breaks]:
        return {
            TRUE: Breaks(),
            "regions": Breaks(regions=self.cosine),
            "frequency": Breaks(frequency=self.cosine),
            "exponent": Breaks(exponent=self.exponent),
            "readout": Breaks(turn=self.turn, leak=self.leak),
        }

    @property
    def descriptions(self) -> dict[str, str]:
        """Of each world, to follow the words "worlds where"."""
        return {
            TRUE: "the hypothesis is exactly true",
            "regions": f"one region's metric gives concepts a cosine of {self.cosine:g}",
            "frequency": f"the frequent tokens' metric gives concepts a cosine of {self.cosine:g}",
            "exponent": f"concepts are orthogonal at p = {self.exponent:g}",
            "readout": f"the readout turns back at κ = {self.turn:g} and leaks",
        }

    def check(self, inputs: "Inputs") -> None:
        inputs.require("separable", "corpus")
