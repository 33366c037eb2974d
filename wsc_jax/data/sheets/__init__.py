"""Label sheets as people save them: CSV, TSV and xlsx."""

from wsc_jax.data.sheets.options import SheetOptions

__all__ = ["SheetOptions"]
