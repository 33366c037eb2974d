import gzip

import numpy as np
import pytest
import scipy.io
from PIL import Image

from tests.data.layouts import TEST_ROWS, shade, synthetic_labels, write_layout
from wsc_jax.data.sources import DataSpec, folders, idx, load_dataset, published_shape
from wsc_jax.errors import UserError


def load(seed=0, **fields):
    return load_dataset(DataSpec(**fields), seed)


def everything(split):
    return split.inputs[np.arange(len(split))]


@pytest.mark.parametrize("name", ["fashion_mnist", "idx", "npz", *folders.LAYOUTS])
def test_images_and_labels_stay_together_in_order(name, tmp_path):
    fields = {**write_layout(name, tmp_path), "image_size": 8}
    dataset = load(**fields, train_size=9, test_size=1000)
    num_classes = len(dataset.class_names)
    assert (len(dataset.train), len(dataset.test)) == (9, TEST_ROWS)
    assert all(len(labels.labeled) == 9 for labels in dataset.given.values())
    for split in (dataset.train, dataset.test):
        expected, targets = synthetic_labels(num_classes, len(split)), split.targets
        if name == "clothing1m" and split is dataset.train:
            assert targets is None
            targets = dataset.given["noisy"].candidates.argmax(axis=1)
        np.testing.assert_array_equal(targets, expected)
        np.testing.assert_array_equal(everything(split)[:, 4, 4, 0], shade(expected))
    shape = (9, dataset.train.inputs.shape[1:], num_classes)
    published = published_shape(DataSpec(**fields, train_size=9))
    assert published == (None if name in ("idx", "npz") else shape)


@pytest.mark.parametrize("name", folders.LAYOUTS)
def test_an_absent_benchmark_says_what_to_download_and_where(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for given, named in (("", f"datasets/{name}"), (tmp_path, ""), (tmp_path / "no", "no")):
        with pytest.raises(UserError, match=f"Download .* unpack in {tmp_path / named},"):
            load(name=name, dir=str(given))


def test_a_missing_image_is_named_before_training(tmp_path):
    fields = write_layout("fgvc100", tmp_path)
    next(tmp_path.rglob("0000003.jpg")).unlink()
    with pytest.raises(UserError, match=r"0000003\.jpg"):
        load(**fields)


@pytest.mark.parametrize(("crop", "edge"), [("centre", 0), ("whole", 255)])
def test_only_the_whole_photo_keeps_its_edges(crop, edge, tmp_path):
    fields = write_layout("fgvc100", tmp_path)
    photo = np.pad(np.zeros((32, 64), np.uint8), ((0, 0), (32, 32)), constant_values=255)
    for path in tmp_path.rglob("*.jpg"):
        Image.fromarray(photo).save(path)
    dataset = load(**fields, image_size=16, crop=crop, train_size=1, test_size=1)
    for split in (dataset.train, dataset.test):
        np.testing.assert_allclose(everything(split)[0, 8, [0, 8, -1], 0], [edge, 0, edge], atol=5)


def test_a_balanced_draw_goes_by_the_seed_and_keeps_images_with_their_labels(tmp_path):
    draws = [load(seed, balanced_size=95).train for seed in (0, 0, 1)]
    assert sorted(np.bincount(draws[0].targets))[-5:] == [10] * 5
    assert len(draws[0]) == published_shape(DataSpec(balanced_size=95))[0] == 95
    assert [np.array_equal(everything(draws[0]), everything(d)) for d in draws[1:]] == [True, False]

    dataset = load(**write_layout("clothing1m", tmp_path), image_size=8, balanced_size=14)
    classes = dataset.given["noisy"].candidates.argmax(axis=1)
    assert np.bincount(classes).max() == 1
    np.testing.assert_array_equal(everything(dataset.train)[:, 4, 4, 0], shade(classes))


def test_voc_lists_every_object_and_loads_from_any_level(tmp_path):
    write_layout("voc2007", tmp_path)
    for inner in ("", "VOCdevkit", "VOCdevkit/VOC2007"):
        dataset = load(name="voc2007", dir=str(tmp_path / inner))
        assert np.flatnonzero(dataset.given["objects"].candidates[0]).tolist() == [0, 1, 19]


def test_digits_are_scikit_learns_split_once_and_by_class():
    from sklearn.datasets import load_digits

    dataset, reference = load(), load_digits()
    rows = [
        (int(target), *np.round(image.ravel() / 255 * 16))
        for split in (dataset.train, dataset.test)
        for image, target in zip(everything(split), split.targets, strict=True)
    ]
    assert sorted(rows) == sorted(map(tuple, np.column_stack([reference.target, reference.data])))
    assert np.abs(np.bincount(dataset.test.targets) - np.bincount(reference.target) / 5).max() < 1
    np.testing.assert_array_equal(everything(load(seed=1).test), everything(dataset.test))
    assert published_shape(DataSpec()) == (len(dataset.train), (8, 8, 1), 10)
    assert len(load(train_size=100).train) == 100


@pytest.mark.skipif(not idx.DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_real_fashion_mnist():
    dataset = load(name="fashion_mnist", train_size=6000)
    with gzip.open(idx.DEBIAN_FOLDER / "train-images-idx3-ubyte.gz") as file:
        assert everything(dataset.train).tobytes() == file.read(16 + 6000 * 784)[16:]
    assert np.bincount(dataset.test.targets).tolist() == [1000] * 10


def test_idx_plain_cut_short_and_missing(tmp_path):
    fields = write_layout("idx", tmp_path)
    zipped = tmp_path / "train-images-idx3-ubyte.gz"
    plain, content = zipped.with_suffix(""), gzip.decompress(zipped.read_bytes())
    expected = everything(load(**fields).train)
    zipped.unlink()
    with pytest.raises(UserError, match="lacks train-images"):
        load(**fields)
    plain.write_bytes(content)
    np.testing.assert_array_equal(everything(load(**fields).train), expected)
    for damaged, message in ((content[:-1], "ends in row 31"), (b"<html>" * 9, "not an IDX")):
        plain.write_bytes(damaged)
        with pytest.raises(UserError, match=message):
            load(**fields)


@pytest.mark.parametrize("order", ["C", "F"])
def test_npz_of_features_with_only_weak_labels(order, tmp_path):
    features, sets = np.arange(12.0).reshape(4, 3).copy(order), np.eye(4, 3, dtype=bool)
    votes, path = np.array([0, -1, 2, 1]), tmp_path / "x.npz"
    np.savez(path, train_images=features, sets=sets, votes=votes, weights=np.ones(4))
    dataset = load(name="npz", dir=str(path))
    assert (dataset.train.targets, dataset.test, len(dataset.class_names)) == (None, None, 3)
    assert everything(dataset.train).dtype == np.float32
    np.testing.assert_array_equal(everything(dataset.train), features)
    assert {name: labels.labeled.tolist() for name, labels in dataset.given.items()} == {
        "sets": [True, True, True, False],
        "votes": [True, False, True, True],
    }


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_images": np.zeros((2, 4, 4, 3))}, "must be uint8"),
        ({"train_images": np.array([[0], [np.nan]])}, "row 1 holds a number that is not finite"),
        ({"train_labels": np.arange(3)}, "must be 2 integers"),
        ({"train_labels": np.array([1, -1])}, "negative"),
        ({"train_labels": np.array([0, 0])}, "fewer than two classes"),
        ({"class_names": ["a"]}, "train_labels implies 2 classes"),
        ({"class_names": np.array(["a", "b"], object)}, "Python objects"),
        ({"train_labels": np.array([1, 10**12])}, "train_labels implies"),
        ({"val_images": np.zeros((1, 3))}, "no val_labels"),
        ({"val_images": np.zeros((1, 4)), "val_labels": [0]}, "Make them the same"),
        ({"test_images": np.zeros((1, 3))}, "no test_labels"),
        ({"test_images": np.zeros((1, 4)), "test_labels": [0]}, "Make them the same"),
    ],
)
def test_bad_npz(arrays, message, tmp_path):
    good = {"train_images": np.zeros((2, 3)), "train_labels": np.arange(2)}
    np.savez(tmp_path / "x.npz", **{**good, **arrays})
    with pytest.raises(UserError, match=message):
        load(name="npz", dir=str(tmp_path / "x.npz"))


@pytest.mark.parametrize("name", ["npz", "mat", "idx"])
def test_a_path_that_is_not_the_data(name, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "page").write_text("<html>Not found</html>" * 20)
    for path in ("", tmp_path, tmp_path / "absent", tmp_path / "empty", tmp_path / "page"):
        with pytest.raises(UserError):
            load(name=name, dir=str(path))


def test_mat_is_split_by_seed_and_standardised_on_the_training_rows(tmp_path):
    fields = write_layout("mat", tmp_path)
    dataset = load(**fields)
    train, targets = everything(dataset.train), dataset.train.targets
    assert (len(dataset.train), len(dataset.test)) == (36, 4)
    np.testing.assert_allclose(train.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(train.std(axis=0), [1, 0, 1, 1, 1, 1], atol=1e-6)
    # The first feature is the class.
    restored = everything(dataset.test)[:, 0] * targets.std() + targets.mean()
    np.testing.assert_allclose(restored, dataset.test.targets, atol=1e-5)
    expected = np.eye(16)[targets] + np.eye(16)[(targets + 1) % 16]
    np.testing.assert_array_equal(dataset.given["candidates"].candidates, expected)
    assert (load(seed=1, **fields).test.targets != dataset.test.targets).any()

    content = scipy.io.loadmat(fields["dir"])
    turned = {key: content[key].toarray().T for key in ("target", "partial_target")}
    scipy.io.savemat(fields["dir"], {**turned, "data": content["data"].T})
    np.testing.assert_allclose(everything(load(**fields).train), train, atol=1e-6)
    np.testing.assert_array_equal(load(**fields).given["candidates"].candidates, expected)


@pytest.mark.parametrize(
    ("file", "shape", "classes"), [("lost", (1010, 108), 16), ("BirdSong", (4498, 38), 13)]
)
def test_real_mat(file, shape, classes, shared_data):
    dataset = load(name="mat", dir=str(shared_data / f"{file}.mat"))
    assert (dataset.train.inputs.shape, len(dataset.class_names)) == (shape, classes)
    assert dataset.given["candidates"].candidates[np.arange(shape[0]), dataset.train.targets].all()
