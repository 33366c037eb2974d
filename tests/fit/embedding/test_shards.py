"""`wsc embed` and the folder that it fills, with the stand-in encoder."""

import argparse
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.fit.embedding.stand_in import PIXELS, WEIGHTS
from tests.launch.test_launchers import Machine
from wsc_jax import embed
from wsc_jax.cli import embed as command
from wsc_jax.errors import UserError
from wsc_jax.fit.embedding import batches, shards
from wsc_jax.images.files import scan_images
from wsc_jax.images.listing import find_images
from wsc_jax.models.pretrained import Pretrained

FLAGS = ("--no-fast", "--image-size", "42")


@pytest.fixture
def out(computed, monkeypatch, tmp_path):
    monkeypatch.setattr(shards, "load_pretrained", lambda _: WEIGHTS)
    monkeypatch.setattr(command, "start_jax", lambda: None)
    return tmp_path / "Birds [2024]" / "my features"


def wsc_embed(*arguments):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(map(str, arguments)))


def read(out, folder, **flags):
    stored, found = (
        shards.FeatureFolder(out),
        scan_images(folder, find_images(folder).names).digests,
    )
    source = stored.extractor(**flags)
    return stored.read(source, folder, list(found), list(found.values()), source.width)


def follow_the_advice(out, folder, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        read(out, folder)
    advice = str(refusal.value).splitlines()[1:]
    for line in advice:
        wsc_embed(*shlex.split(line)[2:])
    expected = embed(folder, image_size=42, layers="all")
    np.testing.assert_array_equal(read(out, folder), expected)
    return advice


def test_a_missing_shard_is_named_with_the_command_that_mends_it(out, folder):
    (folder / "copy.png").write_bytes((folder / "00.png").read_bytes())
    for shard in ("0/3", "2/3"):
        wsc_embed(folder, "--out", out, "--shard", shard, *FLAGS)
    (advice,) = follow_the_advice(out, folder, "shard 1/3 is missing or unfinished")
    assert advice.endswith("--shard 1/3")


def test_a_shard_that_is_cut_short_resumes(out, folder, monkeypatch, capsys):
    def dying(*arguments):
        yield next(batches.computed_features(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(shards, "computed_features", dying)
        patch.setattr(shards, "LEAST_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            wsc_embed(folder, "--out", out, *FLAGS)
    follow_the_advice(out, folder, "lacks the features of 17 of 21 images")
    assert "21 images; 17 are new" in capsys.readouterr().out


def test_changed_and_added_images_are_named_and_renamed_ones_are_found(out, folder, capsys):
    wsc_embed(folder, "--out", out, *FLAGS)
    (folder / "00.png").rename(folder / "renamed.png")
    for name, divisor in (("05.png", 2), ("new.png", 3)):
        Image.fromarray(PIXELS[0] // divisor).save(folder / name)
    follow_the_advice(out, folder, r"1 changed since, such as 05\.png; 1 .*such as new\.png")
    assert "22 images; 2 are new" in capsys.readouterr().out


def test_parquet_rows_have_the_features_of_their_files(out, folder, tmp_path):
    rows = [{"bytes": path.read_bytes(), "path": path.name} for path in sorted(folder.iterdir())]
    pq.write_table(pa.table({"image": rows}), table := tmp_path / "train.parquet", row_group_size=8)
    wsc_embed(table, "--out", out, *FLAGS)
    expected = embed(folder, image_size=42, layers="all")
    np.testing.assert_array_equal(read(out, table), expected)
    np.testing.assert_array_equal(embed(table, image_size=42, layers="all"), expected)


def test_every_shard_takes_the_first_one_s_scale_and_pages(out, tmp_path):
    (stacks := tmp_path / "stacks").mkdir()
    for number, pixels in enumerate(PIXELS[:6]):
        first, *more = map(Image.fromarray, np.float32(280 + 4 * number + pixels.T / 25))
        first.save(stacks / f"{number}.tif", save_all=True, append_images=more)
    with pytest.raises(UserError, match="--pages"):
        wsc_embed(stacks, "--out", out, *FLAGS)
    wsc_embed(stacks, "--out", out, "--shard=0/2", "--pages=max", *FLAGS)
    wsc_embed(stacks, "--out", out, "--shard=1/2")
    stored = shards.FeatureFolder(out)
    found = scan_images(stacks, find_images(stacks).names, stored.extractor().decoding).digests
    features = stored.read(stored.extractor(), stacks, list(found), list(found.values()), 3)
    np.testing.assert_array_equal(features, embed(stacks, image_size=42, pages="max"))
    assert (np.diff(features[:, 0]) > 20).all()


def test_an_unreadable_image_is_named_and_left_out(out, folder, caplog):
    (folder / "03.png").write_bytes(b"not an image")
    wsc_embed(folder, "--out", out, *FLAGS)
    assert "'03.png' is left out" in caplog.text
    assert read(out, folder).shape == (20, 15)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"image_size": 56}, "made with --image-size 42"),
        ({"fast": True}, "made with --no-fast"),
        ({"layers": "all"}, "made with --layers last"),
        ({"pages": "max"}, "made with --pages left out"),
        ({"weights": "other"}, "made with --weights facebook/dinov2-small"),
        ({}, "facebook/dinov2-small or wsc_jax has changed"),
    ],
)
def test_another_encoder_is_refused(out, folder, monkeypatch, flags, cause):
    wsc_embed(folder, "--out", out, "--layers", "last", *FLAGS)
    if "dinov2" in cause:
        other = Pretrained(WEIGHTS.backbone, WEIGHTS.variables, (0.5,), (1,))
        monkeypatch.setattr(shards, "load_pretrained", lambda _: other)
    with pytest.raises(UserError, match=f"another encoder.*{cause}.*wsc embed"):
        read(out, folder, **flags)


def test_a_foreign_or_damaged_part_is_named(out, folder, tmp_path):
    wsc_embed(folder, "--out", out, *FLAGS)
    wsc_embed(folder, "--out", tmp_path / "other", "--no-fast", "--image-size", "56")
    part = next((tmp_path / "other").glob("*.npz"))
    part = part.rename(out / part.name)
    with pytest.raises(UserError, match=f"{part.name} is from another encoder.*Delete it"):
        read(out, folder)
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(UserError, match=f"{part.name} is damaged.*Delete it"):
        read(out, folder)


def test_another_programs_description_is_kept(out, folder):
    with pytest.raises(UserError, match=r"holds no features.*wsc embed"):
        read(out, folder)
    out.mkdir(parents=True)
    (out / "features.json").write_text("[]")
    with pytest.raises(UserError, match=r"features\.json"):
        wsc_embed(folder, "--out", out, *FLAGS)
    assert (out / "features.json").read_text() == "[]"


def test_the_launcher_gives_each_task_its_shard(tmp_path):
    machine = Machine(tmp_path)
    machine.stand_in("python")
    machine.environment |= {"SLURM_ARRAY_TASK_ID": "2", "SLURM_ARRAY_TASK_MAX": "4"}
    assert machine.run("slurm_embed.sbatch", "my photos", "--out=f") == 0
    assert machine.calls("python") == [
        ["-m", "wsc_jax", "embed", "my photos", "--out=f", "--shard=2/5"]
    ]
