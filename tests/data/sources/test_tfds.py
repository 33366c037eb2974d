"""The sources that go through TFDS. Downloads come from a server that the test runs."""

import functools
import http.server
import shutil
import threading

import numpy as np
import pytest

from tests.data import layouts
from wsc_jax.data.sources import DataSpec, idx, load_dataset, published_shape, tfds
from wsc_jax.errors import UserError

pytestmark = pytest.mark.slow


def load(name, folder, **fields):
    return load_dataset(DataSpec(name, str(folder), **fields), 0)


@pytest.fixture(scope="module")
def cifar10n(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    layouts.write_layout("cifar10n", folder)
    return folder


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def test_cifar10n_in_original_order(cifar10n):
    dataset = load("cifar10n", cifar10n, train_size=20)
    expected = layouts.synthetic_labels(10, 20)
    np.testing.assert_array_equal(dataset.train.targets, expected)
    assert (layouts.shade(expected) == dataset.train.inputs[np.arange(20)].T).all()
    assert dataset.class_names == layouts.CIFAR10_CLASSES
    assert dataset.superclass is None
    observed = dataset.given["aggre_label"].candidates.argmax(axis=1)
    np.testing.assert_array_equal(observed != expected, np.arange(20) % 3 == 0)


def test_cifar100n_has_every_superclass_whatever_the_size(tmp_path):
    spec = DataSpec(**layouts.write_layout("cifar100n", tmp_path), train_size=8)
    dataset = load_dataset(spec, 0)
    np.testing.assert_array_equal(dataset.superclass, np.arange(100) % 20)
    assert set(dataset.given) == {"clean_label", "noisy_label"}
    assert published_shape(spec) == (8, dataset.train.inputs.shape[1:], len(dataset.class_names))


def test_real_images_and_human_labels(shared_data, tmp_path):
    real = np.load(shared_data / "cifar10.npz")
    images, labels = real["train_images"][:60], real["train_labels"][:60]
    layouts.prepare_cifar(tmp_path, "cifar10", images, labels, images[:5], labels[:5])
    dataset = load("cifar10", tmp_path, label_file=str(shared_data / "CIFAR-10_human.pt"))
    np.testing.assert_array_equal(dataset.train.inputs[np.arange(60)], images)
    observed = dataset.given["worse_label"].candidates.argmax(axis=1)
    np.testing.assert_array_equal(observed, real["worse_label"][:60])
    with pytest.raises(UserError, match="disagree with clean_label"):
        load("cifar10", tmp_path, label_file=str(shared_data / "CIFAR-100_human.pt"))


def test_labels_in_another_order_are_refused(cifar10n, tmp_path):
    clean = layouts.synthetic_labels(10)
    clean[[4, 5]] = clean[[5, 4]]
    layouts.write_human_labels(tmp_path / "x.pt", {"clean_label": clean})
    with pytest.raises(UserError, match="2 of 32 images disagree with clean_label, first row 4"):
        load("cifar10", cifar10n, label_file=str(tmp_path / "x.pt"))


def test_a_label_file_cannot_run_code(cifar10n, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    layouts.write_human_labels(tmp_path / "x.pt", {"clean_label": MakesAFile()})
    with pytest.raises(UserError, match="open is not a NumPy type"):
        load("cifar10", cifar10n, label_file=str(tmp_path / "x.pt"))
    assert not (tmp_path / "made").exists()


def test_missing_folder_and_missing_label_file(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        load("cifar10", tmp_path / "absent")
    with pytest.raises(UserError, match=r"CIFAR-100_human\.pt does not exist\. Download"):
        load("cifar100n", tmp_path)
    assert not list(tmp_path.iterdir())


def test_damaged_records(cifar10n, tmp_path):
    folder = shutil.copytree(cifar10n, tmp_path / "copy")
    records = next(folder.rglob("*train.tfrecord*"))
    records.write_bytes(records.read_bytes()[:300])
    with pytest.raises(UserError, match="Remove its cifar10 subfolder"):
        load("cifar10", folder)


def test_a_failed_download(server, tmp_path, monkeypatch):
    builder = tfds.make_builder("cifar10", str(tmp_path))
    info = builder._cifar_info._replace(url=server[1] + "cifar.tar.gz")
    monkeypatch.setattr(type(builder), "_cifar_info", info)
    with pytest.raises(UserError, match=r"Could not download cifar10 .*404.*data\.dir"):
        load("cifar10", tmp_path)


def test_fashion_mnist_is_downloaded_once(server, tmp_path, monkeypatch):
    folder, url = server
    layouts.write_layout("fashion_mnist", folder)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(idx, "DEBIAN_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(tfds.import_tfds().image_classification.FashionMNIST, "URL", url)
    first = load("fashion_mnist", "")
    np.testing.assert_array_equal(first.train.targets, layouts.synthetic_labels(10))
    assert len(list((tmp_path / "tfds").rglob("*-ubyte.gz"))) == 4
    shutil.rmtree(folder)
    assert len(load("fashion_mnist", "").train) == len(first.train)


def test_any_data_set_of_the_catalog_by_name(cifar10n):
    dataset = load("tfds:cifar10", cifar10n, test_size=3)
    assert dataset.class_names == layouts.CIFAR10_CLASSES
    assert sorted(dataset.train.targets) == sorted(layouts.synthetic_labels(10))
    for split, count in ((dataset.train, layouts.TRAIN_ROWS), (dataset.test, 3)):
        assert split.inputs.shape == (count, 32, 32, 3)
        assert (layouts.shade(split.targets) == split.inputs[np.arange(count)].T).all()
    for name, message in (("cifar1O", "Did you mean 'cifar10'"), ("some:one", "community")):
        with pytest.raises(UserError, match=message):
            load(f"tfds:{name}", cifar10n)


def test_a_data_set_of_ones_own_with_photos_and_weak_labels(tmp_path, caplog):
    library = tfds.import_tfds()
    label = library.features.ClassLabel(names=["a", "b", "c"])
    features = {"photo": library.features.Image(), "kind": label, "noisy": label}

    class OwnPhotos(library.core.GeneratorBasedBuilder):
        VERSION = library.core.Version("1.0.0")

        def _info(self):
            return library.core.DatasetInfo(
                builder=self,
                features=library.features.FeaturesDict(features),
                supervised_keys=("photo", "kind"),
            )

        def _split_generators(self, manager):
            sizes = {"train": 6, "val": 2, "extra": 1}
            return {split: self._generate_examples(size) for split, size in sizes.items()}

        def _generate_examples(self, count):
            for row in range(count):
                photo = np.full((9 + row, 12, 3), 50 * (row % 3), np.uint8)
                yield row, {"photo": photo, "kind": row % 3, "noisy": (row + 1) % 3}

    dataset = load("tfds:own_photos", tmp_path, image_size=8)
    assert (dataset.train.inputs.shape, len(dataset.validation)) == ((6, 8, 8, 3), 2)
    assert (50 * dataset.train.targets == dataset.train.inputs[np.arange(6)].T).all()
    noisy = dataset.given["noisy"].candidates.argmax(axis=1)
    np.testing.assert_array_equal(noisy, (dataset.train.targets + 1) % 3)
    assert "not used: extra" in caplog.text
