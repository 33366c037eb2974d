"""FER+: a column for each emotion, with the number of people who saw it."""

from wsc_jax.fit.intake.source import Claim, Source


def read(source: Source) -> Claim | None:
    is_known = source.header_with("Usage", "neutral", "happiness", "contempt", "NF")
    return source.sheet()._replace(cells="counts") if is_known else None
