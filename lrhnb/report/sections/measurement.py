"""Parameters of the chapter `measurement`. Its contexts are as long as those of `e1`."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from lrhnb.models.anatomy import check_window
from lrhnb.models.tokens import encode, leading_tokens
from lrhnb.report.sections.base import Section

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs

Text = Annotated[str, Field(min_length=1)]

# The first is the respondent's example. The others are model-written.
_PROMPTS = [
    "Long live the",
    "The knights knelt before their",
    "After the war the nobles crowned a new",
    "A messenger brought the news to the",
    "The castle belonged to an old",
    "In chess, you lose when you cannot save your",
    "The peasants paid their taxes to the",
    "Once upon a time there lived a wise",
]


class Measurement(Section):
    random_pairs: int = Field(
        20_000, ge=100, le=1_000_000, description="Random word pairs in the projections' null."
    )
    random_directions: int = Field(
        200, ge=40, le=10_000, description="Nonsense concepts in the probes' null."
    )
    probe_min: int = Field(
        10, ge=2, description="With fewer labelled contexts a side, a probe is unmeasurable."
    )
    probe_max: int = Field(
        40, ge=2, le=10_000, description="The most labelled contexts a side for one concept."
    )
    transport_contexts: int = Field(
        300, ge=3, le=10_000, description="How many of E1's contexts the transport test reads."
    )
    concept: Text = Field(
        "male - female",
        description="The concept of the worked example. If it or a word of `words` is not "
        "measurable, the first concept and the first pairs stand in.",
    )
    words: tuple[Text, Text, Text] = Field(
        ("king", "queen", "King"),
        description="A base word, its target, and the base changed in a separable concept.",
    )
    prompts: list[Text] = Field(
        _PROMPTS, min_length=1, max_length=100, description="Texts that lead up to the base word."
    )
    strengths: list[Annotated[float, Field(gt=0, le=1000)]] = Field(
        [0.1, 0.2, 0.4, 0.8, 1.6],
        min_length=1,
        max_length=12,
        description="The pushes c at which the top tokens are listed.",
    )
    arrow_strength: float = Field(0.4, gt=0, le=1000, description="The push c of the arrows.")

    @model_validator(mode="after")
    def _probe_has_a_range(self) -> Self:
        if self.probe_min > self.probe_max:
            raise ValueError("probe_min must not exceed probe_max")
        return self

    def check(self, inputs: "Inputs") -> None:
        inputs.parameters.e1.check(inputs)
        inputs.require("token_stream", "paired_contexts")
        tokenizer, config = inputs.model.tokenizer, inputs.model.config
        lengths = {
            "measurement.prompts": max(map(len, encode(tokenizer, self.prompts))),
            "e1.context_tokens": inputs.parameters.e1.context_tokens,
        }
        for key, length in lengths.items():
            check_window(config, length + len(leading_tokens(tokenizer)), f"`{key}`")
