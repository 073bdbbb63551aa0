"""Parameters of the chapter `ricci_flow`."""

from lrhnb.report.sections.base import Section


class RicciFlow(Section):
    pass
