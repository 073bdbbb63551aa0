"""The protocol's thresholds. Each default is the published value."""

from pydantic import BaseModel, ConfigDict, Field


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class E2aThresholds(Thresholds):
    max_drift: float = Field(0.05, gt=0, le=2, description="LRH: a pair's |Δcos| is under this.")
    max_cosine: float = Field(0.1, gt=0, le=1, description="LRH: both its |cos| are under this.")
    min_share: float = Field(0.9, gt=0, le=1, description="LRH: this share of the pairs pass.")
    fracture_drift: float = Field(
        0.1, gt=0, le=2, description="Fractures: the median |Δcos| reaches this."
    )
    fracture_ratio: float = Field(
        2.0, gt=0, description="Fractures: and it is this many times the surrogate's."
    )


class E2bThresholds(Thresholds):
    max_offset: float = Field(0.1, ge=0, description="LRH: the minimum is this close to p = 1.")
    probes: tuple[float, float] = Field((0.8, 1.2), description="LRH: where the rise is read.")
    min_rise: float = Field(0.5, gt=0, description="LRH: the rise over the minimum at both.")
    window: tuple[float, float] = Field((0.7, 1.3), description="Fractures: the range of p read.")
    fracture_variation: float = Field(
        0.2, gt=0, description="Fractures: (max − min) / min in the window is under this."
    )
    fracture_offset: float = Field(
        0.2, ge=0, description="Fractures: or the minimum is further than this from p = 1."
    )


class E2cThresholds(Thresholds):
    max_shift: float = Field(0.05, gt=0, le=2, description="LRH: a pair's |Δcos| is under this.")
    min_share: float = Field(0.9, gt=0, le=1, description="LRH: this share of the pairs pass.")
    fracture_shift: float = Field(
        0.1, gt=0, le=2, description="Fractures: the median |Δcos| reaches this."
    )


class E1Thresholds(Thresholds):
    break_errors: float = Field(
        3.0, gt=0, description="A point counts when it is over this many standard errors astray."
    )
    break_points: int = Field(3, ge=1, description="This many such points in a row are a break.")
    max_leakage: float = Field(
        0.5, gt=0, description="LRH: the off-target logit moves by less than this."
    )
    fracture_share: float = Field(
        0.5, gt=0, le=1, description="Fractures: this share of the concepts break, or leak first."
    )
