"""Parameters, the chapter runner, the record and the site."""

import gc
import sys

# Our libraries make a million lasting objects as they load. At Python's own threshold the collector
# goes through them again and again, which is a quarter of the time that a command takes to start.
gc.set_threshold(max(gc.get_threshold()[0], 20_000))
# nbformat imports jsonschema, which spends over a second compiling this optional grammar of IRIs.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
