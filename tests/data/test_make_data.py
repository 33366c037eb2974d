"""benchmarks/trainer/make_data.py, on synthetic data in the public layouts."""

import runpy
from pathlib import Path

import numpy as np

from tests.data.layouts import shade, write_layout
from wsc_jax.data.sources import DataSpec, load_dataset


def test_the_files_keep_images_and_labels_together_and_replace_nothing(tmp_path, monkeypatch):
    def brightness(images, weights, side):
        return images.mean(axis=(1, 2), dtype=np.float32)

    monkeypatch.setattr("wsc_jax.embed", brightness)
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/trainer/make_data.py"))
    for name in ("cifar10n", "cifar100n"):
        write_layout(name, tmp_path / "tfds")
    script["write"](script["MAKERS"], str(tmp_path / "tfds"))
    for name in script["MAKERS"]:
        dataset = load_dataset(DataSpec("npz", f"{name}.npz"), seed=0)
        assert ("worse_label" in dataset.given) == (name == "cifar10")
        assert ("noisy_label" in dataset.given) == (name == "cifar100n_features")
        assert len(dataset.train.inputs.shape) == (2 if name.endswith("features") else 4)
        for split in (dataset.train, dataset.test):
            values = split.inputs[np.arange(len(split))].reshape(len(split), -1)
            assert (values[:, 0] == shade(split.targets)).all()

    Path("cifar10.npz").write_text("mine")
    script["write"](["cifar10"], "")
    assert Path("cifar10.npz").read_text() == "mine"
