import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from wsc_jax.fit import novelty
from wsc_jax.fit.novelty import learn_reference

CENTRES = np.random.default_rng(0).normal(size=(6, 48))


def images(count, seed, classes=range(5)):
    rng = np.random.default_rng(seed)
    return np.float32(CENTRES[rng.choice(classes, count)] + rng.normal(0, 0.6, (count, 48)))


def share_marked(reference, features):
    return np.mean(reference.novelty(features) > reference.threshold)


def test_novelty_is_a_soft_minimum_of_cosine_distances_in_numpy_and_in_jax():
    reference, new = learn_reference(images(50, 1)), images(7, 2, range(6))
    distances, soft = cdist(new, reference.examples.astype(float), "cosine"), reference.temperature
    expected = -soft * logsumexp(-distances / soft, axis=1, b=1 / 50)
    np.testing.assert_allclose(reference.novelty(new), expected, atol=1e-5)
    np.testing.assert_allclose(jax.jit(reference.novelty)(new), expected, atol=1e-5)
    assert np.isfinite(reference.novelty(np.zeros((1, 48), np.float32))).all()


@pytest.mark.parametrize("most", [4096, 500])
def test_few_ordinary_images_are_marked_and_all_of_another_class(monkeypatch, most):
    monkeypatch.setattr(novelty, "MOST_EXAMPLES", most)
    reference = learn_reference(images(1000, 1))
    assert len(reference.examples) == min(most, 1000)
    assert 0.02 < share_marked(reference, images(4000, 2)) < 0.05
    assert share_marked(reference, images(200, 3, [5])) == 1


@pytest.mark.parametrize("kind", ["groups", "copies"])
def test_photos_of_one_subject_do_not_make_each_other_look_familiar(kind):
    subject = np.append(np.arange(1200) // 3, np.full(100, -1))
    features = np.vstack([images(400, 1)[subject[:1200]], images(100, 4)])
    features += np.random.default_rng(5).normal(0, 0.02, features.shape).astype(np.float32)
    assert share_marked(learn_reference(features), images(4000, 2)) > 0.1
    assert 0.02 < share_marked(learn_reference(features, **{kind: subject}), images(4000, 2)) < 0.05


def test_too_few_pictures_or_one_group_give_no_reference():
    assert learn_reference(images(9, 1)) is None
    assert learn_reference(images(30, 1), copies=np.arange(30) % 9) is None
    assert learn_reference(images(30, 1), groups=np.zeros(30, int)) is None
    assert learn_reference(images(10, 1)) is not None
