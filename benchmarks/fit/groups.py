"""What `wsc evaluate` says with and without groups, beside a cross-validation over the groups.

    python -m benchmarks.fit.groups tiles tiles.csv tile

The sheet has one label an image. The cross-validation fits the estimator anew for each fold, on
the features that `wsc fit` chose, and scores the groups that it left out.
"""

import argparse
import json
import tempfile
from pathlib import Path

from sklearn.model_selection import GroupKFold

from wsc_jax import WeakLabelClassifier, embed
from wsc_jax.cli import main as wsc
from wsc_jax.fit.evaluate import evaluate_held_out
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.store.folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("column")
    parser.add_argument("--folds", type=int, default=10)
    args, accuracies = parser.parse_args(), {}
    for flag in ("--ignore-column", "--group-column"):
        with tempfile.TemporaryDirectory() as run:
            data = (str(args.photos), f"--labels={args.sheet}", f"{flag}={args.column}")
            if wsc(["fit", *data, f"--workdir={run}"]):
                raise SystemExit(1)
            evaluation = evaluate_held_out(RunFolder(run)).to_json()
            accuracies[f"wsc evaluate after {flag}"] = evaluation["accuracy"]
            config = json.loads(Path(run, "config.json").read_text())["fit"]
    folder = read_folder(args.photos, args.sheet, SheetOptions(group_column=args.column))
    x = embed(folder.paths, **{key: config[key] for key in ("fast", "layers", "ground")})
    y, groups, right = folder.labels.candidates.argmax(axis=1), folder.groups, 0
    for kept, held in GroupKFold(args.folds, shuffle=True, random_state=0).split(x, y, groups):
        model = WeakLabelClassifier(random_state=0).fit(x[kept], y[kept], groups=groups[kept])
        right += (model.predict(x[held]) == y[held]).sum()
    accuracies["cross-validation over groups"] = right / len(y)
    print(*(f"{share:.1%}  {name}" for name, share in accuracies.items()), sep="\n")


if __name__ == "__main__":
    main()
