"""Parameters of the chapter `alignment`, which chapters 10 to 12 build on."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from lrhnb.report.sections.base import Section

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs

Site = Annotated[str, Field(pattern=r"^(layer_(0|[1-9][0-9]*)|pre_norm)$")]


class Alignment(Section):
    sites: tuple[Site, Site] | None = Field(
        None,
        description="Where `model` and `partner` are read, such as `[layer_6, pre_norm]`. "
        "By default the middle of each, a choice that looks at no text.",
    )
    dimension: int = Field(
        512, ge=2, le=8192, description="Of the common space. A lower rank lowers it."
    )
    fisher_tokens: int = Field(
        6000,
        ge=0,
        le=1_000_000,
        description="Tokens behind each Fisher matrix: several times the hidden size. "
        "With 0, the identity takes its place.",
    )
    covariance_weight: float = Field(0.0, ge=0, description="β in G = F + βΣ + ridge·I.")
    ridge: float = Field(
        1e-3, ge=1e-12, description="The weight of I in G. F, Σ and I each have trace 1."
    )
    folds: int = Field(5, ge=2, le=50, description="Each row is scored by a fit on the others.")
    epsilon: float = Field(0.1, gt=0, description="Sinkhorn's blur, in units of the median cost.")
    iterations: int = Field(2000, ge=1, le=1_000_000, description="Sinkhorn's limit.")
    false_discovery_rate: float = Field(0.05, gt=0, lt=1, description="Of the confidence mask.")
    permutations: int = Field(199, ge=19, le=9999, description="In each similarity null.")
    neighbours: int = Field(10, ge=2, le=100, description="k of mutual k-NN and CKNNA.")
    similarity_rows: int = Field(
        2000,
        ge=25,
        le=15_000,
        description="The permutation nulls and the layer map take a sample of at most this many.",
    )
    weight_grid: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        (0.0, 0.1, 1.0, 10.0), min_length=1, description="The β at which retrieval is shown."
    )
    dimension_grid: tuple[Annotated[int, Field(ge=2)], ...] = Field(
        (4, 16, 64), description="The smaller dimensions at which retrieval is shown."
    )

    def check(self, inputs: "Inputs") -> None:
        inputs.pair.check()
