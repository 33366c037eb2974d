"""Fine-tuning the encoder's last blocks on stored tokens: `judging` has the steps in order."""

from typing import Any


def fine_tune(frozen: Any, data: Any, learnt: Any, options: Any, folder: Any) -> Any:
    from wsc_jax.fit.fine_tuning import judging
    from wsc_jax.fit.model import Fitted

    tuned = judging.fine_tune(data, learnt, options, folder, folder.read_json("task.json")["stamp"])
    parts = (tuned.extractor, tuned.learnt.head, tuned.features, tuned.history)
    return Fitted(*parts, {"fine_tuning": tuned.report})
