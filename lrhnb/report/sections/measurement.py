"""Parameters of the chapter `measurement`."""

from lrhnb.report.sections.base import Section


class Measurement(Section):
    pass
