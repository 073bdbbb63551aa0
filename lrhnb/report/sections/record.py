"""Parameters of the chapter `record`."""

from pydantic import Field

from lrhnb.report.sections.base import Section


class Record(Section):
    reasons: dict[str, str] = Field(
        {}, description="Your reason for each deviation, by its dotted key."
    )
