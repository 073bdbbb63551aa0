"""Parameters of the chapter `e1_inside`. Its contexts, grid and thresholds are those of `e1`."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.inputs.direction_file import DirectionFile
from lrhnb.models.anatomy import POST_NORM, PRE_NORM, site_depth
from lrhnb.protocol.inside import BUILT_IN_DIRECTIONS, absolute_site
from lrhnb.report.sections.base import Section, Source

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs

Name = Annotated[str, Field(min_length=1)]


class E1Inside(Section):
    sites: list[Name] = Field(
        ["pre_norm", "layer_75%"],
        min_length=1,
        description="Where to steer: `pre_norm`, `layer_k`, or a share of the depth such as "
        "`layer_75%`. `pre_norm` always runs, since the others are judged against it.",
    )
    directions: list[Name] = Field(
        ["riesz"],
        min_length=1,
        description="What to add at every site: `riesz`, `riesz_gain`, `mean_difference`, "
        "`random`, or a name in `directions_file`.",
    )
    pre_norm_directions: list[Name] = Field(
        ["riesz_gain", "mean_difference", "random"],
        description="More directions for `pre_norm` alone, where a sweep costs almost nothing.",
    )
    directions_file: Source | None = Field(
        None, description="A safetensors file of your own directions."
    )
    positions: Literal["last", "all"] = Field(
        "last", description="Steer the last token, or all of them, which is far slower."
    )
    fit_min: int = Field(
        10, ge=1, description="With fewer contexts a side, `mean_difference` is unmeasurable."
    )
    fit_max: int = Field(
        25, ge=1, le=10_000, description="The most contexts a side that `mean_difference` uses."
    )
    kl_kappas: list[Annotated[float, Field(gt=0, le=1000)]] = Field(
        [0.25, 1.0, 8.0],
        min_length=1,
        max_length=32,
        description="The |κ| at which the whole next-token distribution is read.",
    )
    kl_contexts: int = Field(
        10, ge=1, le=10_000, description="In how many of each concept's contexts it is read."
    )

    @model_validator(mode="after")
    def _fit_has_a_range(self) -> Self:
        if self.fit_min > self.fit_max:
            raise ValueError("fit_min must not exceed fit_max")
        return self

    @property
    def coarse_kappas(self) -> Floats:
        """`kl_kappas` on both arms, increasing."""
        return np.unique([sign * kappa for kappa in self.kl_kappas for sign in (-1, 1)])

    def settings(self, blocks: int) -> list[tuple[str, str]]:
        """Each (site, direction) to sweep, by direction and then by depth."""
        sites = {absolute_site(site, blocks) for site in self.sites} | {PRE_NORM}
        ordered = sorted(sites, key=lambda site: (site_depth(site, blocks), site == POST_NORM))
        everywhere = [(site, name) for name in self.directions for site in ordered]
        return list(dict.fromkeys(everywhere + [(PRE_NORM, n) for n in self.pre_norm_directions]))

    def own_directions(self, inputs: "Inputs") -> DirectionFile:
        """The directions that are not built in, from `directions_file`."""
        listed = [*self.directions, *self.pre_norm_directions]
        own = [name for name in listed if name not in BUILT_IN_DIRECTIONS]
        if not own:
            return DirectionFile({})
        if self.directions_file is None:
            raise LrhnbError(
                f"The direction '{own[0]}' is not one of {', '.join(BUILT_IN_DIRECTIONS)}. If it "
                "is your own, name its file in `e1_inside.directions_file`."
            )
        path = inputs.note_file("e1_inside.directions_file", self.directions_file)
        return DirectionFile.read(path, own, inputs.model.config.hidden_size)

    def check(self, inputs: "Inputs") -> None:
        settings = self.settings(inputs.model.config.num_hidden_layers)
        own, concepts = self.own_directions(inputs), inputs.word_pairs.names
        for name in sorted({name for _, name in settings} - {*BUILT_IN_DIRECTIONS}):
            found = [own.at(name, site, concepts) for site, each in settings if each == name]
            if all(vector is None for vectors in found for vector in vectors):
                raise LrhnbError(
                    f"No key of the direction '{name}' names a site and a concept of this run. "
                    f"Use a key such as '{name}' or '{name}/{concepts[0]}'."
                )
        inputs.parameters.e1.check(inputs)
        if any(name == "mean_difference" for _, name in settings):
            inputs.require("token_stream")
