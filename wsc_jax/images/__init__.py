"""Finding and decoding images: files, the rows of Parquet files, and the crops of boxes."""
