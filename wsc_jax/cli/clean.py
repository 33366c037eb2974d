"""`wsc clean`."""

import argparse
import collections
import os
from pathlib import Path

from wsc_jax.cli import fit
from wsc_jax.cli.check import options_from_args
from wsc_jax.cli.common import printable
from wsc_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder that `wsc fit` wrote")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new or empty folder"
    )
    parser.add_argument(
        "--test-share",
        type=float,
        metavar="SHARE",
        help="make a test split of this share, such as 0.2, unless there is one",
    )
    parser.add_argument(
        "--labels",
        type=Path,
        action="append",
        default=[],
        metavar="SHEET",
        help="a review sheet that has not been fitted yet, or one of the fit's that has moved",
    )
    parser.add_argument("--images", type=Path, help="the folder of images, if it has moved")


def run(args: argparse.Namespace) -> None:
    from wsc_jax.fit.auditing import read_findings
    from wsc_jax.fit.clean import TABLE, clean
    from wsc_jax.fit.grouping import Examples
    from wsc_jax.store.folder import RunFolder

    findings = read_findings(folder := RunFolder(args.run))
    if not findings.fit_arguments or findings.root is None:
        raise UserError(f"{args.run} does not remember its command. Run the same `wsc fit` again.")
    fit.add_arguments(parser := argparse.ArgumentParser())
    fitted, _ = parser.parse_known_args([*findings.fit_arguments, "--workdir", args.run])
    is_one_file = fitted.images.name != findings.root.name and fitted.images.suffix == ".parquet"
    images = args.images or (findings.root / fitted.images.name if is_one_file else findings.root)
    if not images.exists():
        raise UserError(f"There are no images in {images}. Say where they are now with --images.")

    labels, more = [], args.labels
    for path in fitted.labels:
        beside = Path(os.path.abspath(images / os.path.relpath(path, fitted.images)))
        moved = [each for each in more if each.name == path.name]
        if not (found := [each for each in (beside, path, *moved) if each.exists()]):
            raise UserError(f"The fit read {path}, which is not there. Give its place to --labels.")
        labels.append(found[0])
        more = [each for each in more if each.resolve() != found[0].resolve()]
    labels = [*(labels or [images] * bool(more)), *more]

    examples = None
    if folder.has("examples.npz"):
        examples = Examples.read(folder, folder.read_json("task.json")["stamp"])
    rows = clean(
        findings, images, labels, options_from_args(fitted), args.out, args.test_share, examples
    )
    kept = [row for row in rows if not row.left_out]
    splits = collections.Counter(row.split for row in kept)
    reasons = collections.Counter(row.left_out.partition(":")[0] for row in rows)
    lines = [
        f"Wrote {len(kept):,} of {len(rows):,} rows to {args.out}: "
        + ", ".join(f"{count:,} for {split}" for split, count in splits.most_common()),
        f"Relabeled by your decisions: {sum(row.change == 'relabeled' for row in rows):,}",
        *(f"Left out ({why}): {count:,}" for why, count in reasons.most_common() if why),
        f"Flagged but not checked, and so kept as they were: {sum(r.is_flagged for r in kept):,}",
        f"{args.out / TABLE} says what became of each row, and why.",
    ]
    print("\n".join(map(printable, lines)))
