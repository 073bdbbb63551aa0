"""Parameters of the chapter `e2c`."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from lrhnb.protocol.e2 import corpus_too_small
from lrhnb.protocol.thresholds import E2cThresholds
from lrhnb.report.sections.base import EXTENSION, ConceptSection

if TYPE_CHECKING:
    from lrhnb.report.inputs import Inputs


class E2c(ConceptSection, E2cThresholds):
    corpus_sizes: int = Field(
        6,
        ge=1,
        le=20,
        description="Points on the curve against corpus size, each a quarter of the next.",
        json_schema_extra=EXTENSION,
    )
    document_resamples: int = Field(
        20,
        ge=0,
        le=1000,
        description="Resamples of the documents, each with a covariance of its own.",
        json_schema_extra=EXTENSION,
    )
    shuffles: int = Field(
        5,
        ge=1,
        le=1000,
        description="Shuffles of the counts among the tokens, as a control.",
        json_schema_extra=EXTENSION,
    )

    def check(self, inputs: "Inputs") -> None:
        super().check(inputs)
        gamma, counts = inputs.head.unembedding, inputs.token_stream.counts()
        if np.count_nonzero(counts) <= gamma.shape[1]:
            raise corpus_too_small(counts, gamma.shape[1])
