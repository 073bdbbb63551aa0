"""Parameters of the chapter `alignment`."""

from lrhnb.report.sections.base import Section


class Alignment(Section):
    pass
