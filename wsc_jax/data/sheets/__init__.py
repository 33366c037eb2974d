"""Label sheets as people save them: CSV, TSV and xlsx."""
