"""The choice of layers, on made-up features whose first 8 stand for the last layer's."""

import dataclasses

import numpy as np
import pytest

from tests.fit.embedding.stand_in import WEIGHTS
from wsc_jax.answers import Answers
from wsc_jax.fit import layers
from wsc_jax.fit.embedding import extractor
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.intake.folder import read_folder

ROWS, LAST = 240, 8
GROUPS = np.arange(ROWS) // 6
TRUTH = GROUPS % 2


def answers_of(labels):
    return Answers.from_sets((len(labels), 2), range(len(labels)), np.array(labels)[:, None])


def made_up(last, inner):
    features = np.random.default_rng(0).standard_normal((ROWS, 120), np.float32)
    features[:, 0] += last * TRUTH
    features[:, LAST : LAST + 4] += inner * TRUTH[:, None]
    return features


@pytest.mark.parametrize(("inner", "choice"), [(0, "last"), (2, "all")])
def test_the_inner_layers_are_chosen_only_if_they_help(inner, choice):
    assert layers.choose_layers(made_up(2, inner), LAST, answers_of(TRUTH), None, 0) == choice


def test_layers_that_only_recognise_the_group_are_not_chosen():
    features = made_up(2, 0)
    features[:, LAST:] += 3 * np.random.default_rng(1).standard_normal((ROWS, 120 - LAST))[GROUPS]
    assert layers.choose_layers(features, LAST, answers_of(TRUTH), None, 0) == "all"
    assert layers.choose_layers(features, LAST, answers_of(TRUTH), GROUPS, 0) == "last"


@pytest.fixture
def labeled(computed, folder, monkeypatch):
    monkeypatch.setattr(extractor, "load_pretrained", lambda _: WEIGHTS)
    return dataclasses.replace(read_folder(folder), answers=answers_of(np.arange(21) % 2))


@pytest.mark.parametrize(("choice", "width"), [("last", 3), ("all", 15)])
def test_the_choice_sees_no_test_label(labeled, monkeypatch, choice, width):
    seen = []
    monkeypatch.setattr(layers, "choose_layers", lambda *given: seen.append(given[2]) or choice)
    folder = dataclasses.replace(labeled, split=np.array(["test"] * 5 + ["train"] * 16))
    data = LabeledFeatures.embed(folder, FitOptions(image_size=42, fast=False))
    chosen = (data.extractor.layers, data.extractor.decoding.ground, data.features.shape)
    assert chosen == (choice, "contrast", (21, width))
    assert seen[0].row.tolist() == list(range(5, 21))


def test_very_many_images_get_the_last_layer_unless_all_are_asked_for(labeled, monkeypatch):
    monkeypatch.setattr(extractor, "MOST_FEATURES", 100)
    monkeypatch.setattr(layers, "choose_layers", None)
    for asked, width in ((None, 3), ("all", 15)):
        _, features = layers.embed_folder(labeled, image_size=42, fast=False, layers=asked)
        assert features.shape == (21, width)
