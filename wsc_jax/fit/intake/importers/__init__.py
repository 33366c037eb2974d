"""One module for each tool, named as `--format` names it, and tried in this order.

A module has `read(source: Source) -> Claim | None`, which is None for another tool's file.
"""

IMPORTERS = {
    "cvat": "CVAT's XML, or its lists beside synsets.txt",
    "coco": "COCO",
    "labelbox": "Labelbox's export",
    "ground-truth": "a Ground Truth manifest",
    "vertex": "Vertex AI's or AutoML's list",
    "label-studio": "Label Studio's export",
    "via": "VIA's export",
    "review": "a sheet of the review page",
    "crowd": "the results of MTurk, Toloka or Open Images",
    "fer-plus": "FER+'s counts of votes",
    "roboflow": "Roboflow's classes",
    "huggingface": "Hugging Face's metadata",
    "lines": "lines of a name and its labels",
}
