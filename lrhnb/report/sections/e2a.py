"""Parameters of the chapter `e2a`."""

from pydantic import Field

from lrhnb.protocol.thresholds import E2aThresholds
from lrhnb.report.sections.base import EXTENSION, ConceptSection


class E2a(ConceptSection, E2aThresholds):
    surrogates: int = Field(1000, ge=2, le=10_000, description="Gaussian vocabularies drawn.")
    random_directions: int = Field(
        64,
        ge=2,
        le=1000,
        description="Directions whose pairs make the random-direction control.",
        json_schema_extra=EXTENSION,
    )
    splits: int = Field(
        20,
        ge=0,
        le=1000,
        description="Further vocabulary splits, each with a covariance of its own.",
        json_schema_extra=EXTENSION,
    )
