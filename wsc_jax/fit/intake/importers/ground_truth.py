"""SageMaker Ground Truth's manifest: each job has a key with class numbers, and one with names."""

from wsc_jax.fit.intake.records import Record
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items


def read(source: Source) -> Claim | None:
    claim = claim_items(map(_item, source.records("source-ref")))
    return claim if claim.questions else None


def _item(record: Record) -> Item:
    answers = {}
    for job, numbers in record.items():
        about = record.get(f"{job}-metadata") or {}
        if "class-name" in about:
            answers[job] = [about["class-name"]]
        elif isinstance(numbers, list) and "class-map" in about:
            answers[job] = [about["class-map"][str(number)] for number in numbers]
    return Item(record["source-ref"], answers, {k: record[k] for k in record if k not in answers})
