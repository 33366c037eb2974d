"""`wsc fit` in a folder whose model the trainer began, which keeps its backbone and its config."""

from collections.abc import Sequence
from typing import Any

from wsc_jax.config.settings import Settings
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.errors import UserError
from wsc_jax.experiment.runs.identity import stored_settings
from wsc_jax.experiment.train import train_in_folder
from wsc_jax.fit.auditing import Audit, audit_again, findings_of, save_findings
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import features_of
from wsc_jax.fit.inputs import LabeledFeatures
from wsc_jax.fit.intake import LabeledFolder
from wsc_jax.fit.run_folder import check_is_ours, check_same_flags
from wsc_jax.images.files import ImageFiles
from wsc_jax.models.pretrained import load_pretrained
from wsc_jax.store import lock
from wsc_jax.store.folder import ELSEWHERE, RunFolder
from wsc_jax.store.upgrade import FIRST_ENCODER


def fit(
    folder: LabeledFolder, workdir: str, flags: dict[str, Any], arguments: Sequence[str] = ()
) -> Audit:
    """Trains what is left by its stored config. If it has no beliefs, the estimator forms them."""
    run = RunFolder(workdir)
    check_is_ours(run)
    settings = stored_settings(run)
    if settings.data.name != "folder":
        raise UserError(f"{run.path} holds a recipe's run. {ELSEWHERE}")
    check_same_flags(run, _flags_of(settings), flags)
    if folder.groups is not None:
        raise UserError(f"{run.path} was trained without --group-column. {ELSEWHERE}")
    images = ImageFiles(folder.paths, settings.data.image_size)
    given = {"sheet": folder.answers.plurality()}
    dataset = Dataset(Split(images, None), None, folder.class_names, given, digest=folder.digest)
    train_in_folder(settings, run, dataset, needs_model=True)
    with lock.exclusive(run):
        if not run.has("beliefs.npz"):
            if settings.model.frozen:
                extractor = Extractor.from_arrays(run.read_arrays("frozen.npz"))
            else:
                extractor = Extractor(load_pretrained(settings.model.pretrained), images.size)
            features = features_of(extractor, images)
            data = LabeledFeatures.inspected(folder, extractor, features, settings.seed)
            learnt, task = data.learn(), run.read_json("task.json")
            save_findings(run, findings_of(data, learnt, task), data, learnt, task)
        return audit_again(run, folder, arguments)


def _flags_of(settings: Settings) -> dict[str, Any]:
    is_tuned = not settings.model.frozen
    return {
        **FIRST_ENCODER,
        "image_size": settings.augment.size if is_tuned else settings.data.image_size,
        "weights": settings.model.frozen or settings.model.pretrained,
        "fine_tune": is_tuned,
        "epochs": settings.epochs,
        "seed": settings.seed,
    }
