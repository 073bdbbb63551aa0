"""Parameters of the chapter `sheaf`."""

from lrhnb.report.sections.base import Section


class Sheaf(Section):
    pass
