"""Until `cli/fit.py` chooses `experiment.trained_fit` itself."""

from typing import Any

from wsc_jax.experiment.trained_fit import fit


def finish(run: Any, folder: Any, flags: dict[str, Any]) -> None:
    fit(folder, str(run.path), flags)
