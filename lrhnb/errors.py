"""The one family of errors that a user can cause."""


class LrhnbError(Exception):
    """Bad input or a missing resource. The message names the cause and what to do next."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return [f"{type(self).__name__}: {self}"]
