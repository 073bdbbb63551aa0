"""Parameters of the chapter `homology`."""

from lrhnb.report.sections.base import Section


class Homology(Section):
    pass
