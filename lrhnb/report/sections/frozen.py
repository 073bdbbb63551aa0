"""The block that `lrhnb freeze` adds to a parameter file."""

import json
from typing import Any, Literal

from pydantic import Field

from lrhnb.cache import fingerprint
from lrhnb.report.sections.base import Section


class Frozen(Section):
    """It keeps its own copy of every value, so an override shows however a chapter is started."""

    format: Literal[1] = Field(1, description="The version of this block's format.")
    seal: str = Field(description="The SHA-256 of the rest of this block. Publish it beforehand.")
    implementation: dict[str, str] = Field(description="The version, code, chapters and data.")
    libraries: dict[str, str] = Field(description="Each library that can change a number.")
    inputs: dict[str, str] = Field(description="Each input's commit or SHA-256, by dotted key.")
    parameters: dict[str, Any] = Field(description="Every value, by dotted key.")

    def digest(self) -> str:
        """What the seal is, as long as nobody has edited the block."""
        return fingerprint(json.dumps(self.model_dump(exclude={"seal"}), sort_keys=True))
