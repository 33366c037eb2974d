"""`wsc evaluate`."""

import argparse
import contextlib
import json
import logging
from typing import TYPE_CHECKING, Any

from wsc_jax.cli.check import add_folder_arguments, folder_from_args, has_label_flags
from wsc_jax.cli.common import add_max_error_argument, add_own_code_argument, open_model, printable
from wsc_jax.errors import TrainingError, UserError

if TYPE_CHECKING:
    from wsc_jax.fit.intake import LabeledFolder

logger = logging.getLogger(__name__)

_MOST_CLASSES_SHOWN = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    add_folder_arguments(parser, is_optional=True)
    add_max_error_argument(parser)
    parser.add_argument("--json", action="store_true", help="print everything as one JSON object")
    add_own_code_argument(parser)


def run(args: argparse.Namespace) -> None:
    # The run knows its own groups, so that flag alone may be repeated from `wsc fit`.
    if not args.images and has_label_flags(_with_group_column(args, "")):
        raise UserError(
            "--labels, and the flags that say how to read labels, need the folder of those images: "
            "wsc evaluate RUN IMAGES --labels SHEET. Without it, the run's own labels are used."
        )
    from wsc_jax.fit import evaluate
    from wsc_jax.fit.confusion import draw_confusion
    from wsc_jax.store.folder import RunFolder
    from wsc_jax.store.written import publish

    folder = RunFolder(args.run)
    if args.images:
        model = open_model(args)
        images = _read_folder(args, model, evaluate.group_column_of(folder))
        evaluation = evaluate.evaluate_folder(folder, model, images, args.max_error)
    else:
        evaluation = evaluate.evaluate_held_out(folder, args.group_column, args.max_error)
    result = evaluation.to_json()
    if result["images"]:
        picture = draw_confusion(evaluation.confusion, evaluation.class_names)
        try:
            result["picture"] = str(folder.path / publish(folder, "confusion.png", picture))
        except TrainingError:
            logger.warning(f"Cannot write in {folder.path}, so there is no confusion picture.")
    print(json.dumps(result) if args.json else "\n".join(map(printable, _describe(result))))


def _read_folder(args: argparse.Namespace, model: Any, group_column: str) -> "LabeledFolder":
    """With the run's column of groups, if these labels have it too."""
    from wsc_jax.fit.model import decoding_of

    if group_column and not args.group_column:
        with contextlib.suppress(UserError):
            return folder_from_args(_with_group_column(args, group_column), decoding_of(model))
    return folder_from_args(args, decoding_of(model))


def _with_group_column(args: argparse.Namespace, name: str) -> argparse.Namespace:
    return argparse.Namespace(**vars(args) | {"group_column": name})


def _describe(result: dict[str, Any]) -> list[str]:
    lines = [f"Scored {result['images']:,} {result['source']}."]
    if result["accuracy"] is None:
        lines.append("The accuracy on new images is unknown.")
    else:
        lines += [
            f"Accuracy: {result['accuracy']:.1%}",
            f"Balanced accuracy: {result['balanced_accuracy']:.1%}",
            f"The accuracy's 95% interval is {_range(result['accuracy_interval'])}.",
        ]
    if result["leaked"]:
        lines.append(
            f"Leaked, and not scored: {result['leaked']:,} that were trained on, or share a group "
            "with an image that was. With them, the model would seem to be right on "
            f"{result['accuracy_with_leaked']:.1%}."
        )
    if result["true_accuracy"] is not None:
        lines.append(
            f"Against the true classes, by the spot check: {result['true_accuracy']:.1%} "
            f"({_range(result['true_accuracy_interval'])})."
        )
    if result.get("accepted") is not None:
        error = result["accepted_error"]
        wrong = "" if error is None else f", of which {error:.1%} differ from their label"
        lines.append(f"Accepted: {result['accepted']:.1%}{wrong}")
    if result["unfamiliar"] is not None:
        lines.append(f"Unfamiliar: {result['unfamiliar']:.1%}")
    if recall := sorted(result["recall"].items(), key=lambda pair: pair[1]):
        lines.append("Recall of each class, lowest first:")
        lines += [f"  {share:6.1%}  {name}" for name, share in recall[:_MOST_CLASSES_SHOWN]]
        lines += ["  --json lists the others."] * (len(recall) > _MOST_CLASSES_SHOWN)
    if "picture" in result:
        lines.append(f"The confusion matrix is in {result['picture']}.")
    return lines + result["notes"]


def _range(ends: list[float]) -> str:
    return f"{ends[0]:.1%} to {ends[1]:.1%}"
