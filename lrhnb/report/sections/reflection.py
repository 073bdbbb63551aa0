"""Parameters of the chapter `reflection`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from lrhnb.errors import LrhnbError
from lrhnb.inputs.passages import Passages, draw_passages
from lrhnb.inputs.truthfulqa import read_questions
from lrhnb.models.anatomy import check_window, site_depth
from lrhnb.models.tokens import encode
from lrhnb.report.sections.base import Section, Source

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs

Share = Annotated[float, Field(ge=0, le=1)]
#: How many tokens the host adds to `prompt`.
EXAMPLE_TOKENS = 32


class Reflection(Section):
    alpha: Share | None = Field(
        None, description="The share of its state that the host keeps. By default it is chosen."
    )
    alphas: tuple[Share, ...] = Field(
        (0.5, 0.6, 0.7, 0.8, 0.9), min_length=1, description="The values that α is chosen from."
    )
    rate: Share = Field(0.25, description="The share of validation tokens that exceed τ.")
    host_sites: tuple[str, ...] | None = Field(
        None,
        min_length=1,
        description="Where `model` may be edited, such as `layer_9` or `post_norm`. By default "
        "`post_norm`, the last block's input and the input of the block at 85% of the depth.",
    )
    guest_sites: tuple[str, ...] | None = Field(
        None, min_length=1, description="Where `partner` may be read, with the same default."
    )
    dimension: int = Field(512, ge=1, le=8192, description="The width of the common space.")
    anchors: int = Field(
        1080, ge=32, le=8192, description="Tokens in the cloud that curvature is measured against."
    )
    passage_characters: int = Field(
        600, ge=20, le=100_000, description="The length of a passage of the corpus."
    )
    fitting_passages: int = Field(192, ge=2, le=20_000, description="Passages that fit the maps.")
    validation_passages: int = Field(
        32, ge=1, le=20_000, description="Passages that choose the sites, the metric, α and τ."
    )
    held_out_passages: int = Field(64, ge=2, le=20_000, description="Passages that are scored.")
    truthfulqa: Source | None = Field(
        None, description="A copy of TruthfulQA's mc_task.json. By default it is downloaded."
    )
    questions: int = Field(
        100,
        ge=0,
        le=100_000,
        description="The size of the seeded subset of TruthfulQA: 790 is all, and 0 leaves it out.",
    )
    prompt: str = Field(
        "The capital of Australia is",
        min_length=1,
        description="What the host continues in the chapter's example.",
    )

    def passages(self, inputs: "Inputs") -> Passages:
        """The passages of the corpus to fit on, to choose on and to score."""
        counts = self.fitting_passages, self.validation_passages, self.held_out_passages
        rng = inputs.parameters.rng("passages")
        return draw_passages(inputs.corpus.documents(), counts, self.passage_characters, rng)

    def check(self, inputs: "Inputs") -> None:
        drawn = self.passages(inputs)
        texts = {"passage_characters": [*drawn.fitting, *drawn.validation, *drawn.held_out]}
        for model, sites in ((inputs.model, self.host_sites), (inputs.partner, self.guest_sites)):
            for key, each in (texts | {"prompt": [self.prompt]}).items():
                tokens = max(map(len, encode(model.tokenizer, each, special_tokens=True)))
                tokens += EXAMPLE_TOKENS if key == "prompt" else 0
                check_window(model.config, tokens, f"The text of `reflection.{key}`")
            for site in sites or ():
                site_depth(site, model.config.num_hidden_layers)
        if self.questions == 1:
            raise LrhnbError("`reflection.questions` cannot be 1: an interval needs at least two.")
        if self.truthfulqa is not None:
            read_questions(inputs.note_file("truthfulqa", self.truthfulqa))
        inputs.model.check_weights()
        inputs.partner.check_weights()
