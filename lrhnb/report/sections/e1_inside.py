"""Parameters of the chapter `e1_inside`."""

from lrhnb.report.sections.base import Section


class E1Inside(Section):
    pass
