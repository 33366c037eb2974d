"""Parquet files laid out as `datasets` writes them, without the seconds that importing it takes."""

import io
import json

import numpy as np
import pyarrow
from PIL import Image
from pyarrow import parquet


def png(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), "png")
    return content.getvalue()


def write_parquet(path, labels, names=("dog", "cat"), first=0, rows_a_group=7, **columns):
    seeds = range(first, first + len(labels))
    images = [{"bytes": png(seed), "path": f"C:\\photos\\{seed}.png"} for seed in seeds]
    features = {"image": {"_type": "Image"}}
    features |= {"label": {"names": list(names), "_type": "ClassLabel"}} if names else {}
    table = pyarrow.table({"image": images, "label": labels, **columns})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, row_group_size=rows_a_group)
    return path
