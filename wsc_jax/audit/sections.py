"""Which images the review page shows, and in what order."""

import dataclasses

import numpy as np

from wsc_jax.audit.findings import Findings

# Caps on the thumbnails, which bound the size of the page.
MAX_SUSPECT = 360
MAX_RESOLVED = 120
MIN_SUSPECT = 12  # even the cleanest folder has a most suspect dozen


@dataclasses.dataclass(frozen=True)
class Section:
    name: str
    shown: list[int]  # rows, in page order
    rest: list[int]  # the rows past the cap

    @property
    def total(self) -> int:
        return len(self.shown) + len(self.rest)


def sections(findings: Findings) -> list[Section]:
    """The suspect, ambiguous and blank rows. No row is in two sections, and none is empty."""
    labeled, ranking = findings.labels.labeled, findings.ranking
    suspect = findings.flagged.copy()
    runners_up = ranking[(labeled & ~findings.ambiguous & ~suspect)[ranking]]
    suspect[runners_up[: max(MIN_SUSPECT - suspect.sum(), 0)]] = True
    least_confident = np.argsort(findings.confidence, kind="stable")
    found = []
    for name, members, order, cap in [
        ("suspect", suspect, ranking, MAX_SUSPECT),
        ("ambiguous", findings.ambiguous & ~suspect, least_confident, MAX_RESOLVED),
        ("blank", ~labeled, least_confident, MAX_RESOLVED),
    ]:
        if rows := order[members[order]].tolist():
            found.append(Section(name, rows[:cap], rows[cap:]))
    return found
