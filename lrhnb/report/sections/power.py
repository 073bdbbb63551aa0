"""Parameters of the chapter `power`."""

from lrhnb.report.sections.base import Section


class Power(Section):
    pass
