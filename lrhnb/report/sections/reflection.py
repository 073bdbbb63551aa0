"""Parameters of the chapter `reflection`."""

from lrhnb.report.sections.base import Section


class Reflection(Section):
    pass
