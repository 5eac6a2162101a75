import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from lgnet.store.index import SPLITS
from support import SMALL_PARAMS, indexed, read_index, run, run_stages, write_csv


def picture(number):
    """Smooth colours that are like no other number's."""
    coarse = np.random.default_rng(number).integers(256, size=(6, 3, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((48, 112), Image.Resampling.BICUBIC)


def table(folder, numbers, flip=0, person=None):
    (folder / "raw").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        if not (folder / f"raw/{number}.jpg").exists():
            picture(number).save(folder / f"raw/{number}.jpg")
    rows = [[f"{n}.jpg", (n + flip) % 2, *([person(n)] if person else [])] for n in numbers]
    write_csv(folder / "raw/labels.csv", [["image", "hat", *(["person"] if person else [])], *rows])


def splits(index):
    return {name: SPLITS[split] for name, split in zip(index.names, index.splits, strict=True)}


@pytest.mark.parametrize("count", [6, 200])
def test_an_image_keeps_its_split_while_rows_come_and_go(tmp_path, count):
    table(tmp_path, range(count))
    first = splits(indexed(tmp_path))
    assert set(first.values()) == set(SPLITS)
    table(tmp_path, range(count + 50, 2, -1), flip=1)
    second = splits(indexed(tmp_path))
    assert {name: first[name] for name in second if name in first}.items() <= second.items()
    table(tmp_path, range(count + 51))
    assert splits(indexed(tmp_path)) == first | second


def test_another_workspace_draws_the_same_splits_from_more_rows(tmp_path):
    table(tmp_path / "a", range(200))
    table(tmp_path / "b", range(250))
    assert splits(indexed(tmp_path / "a")).items() <= splits(indexed(tmp_path / "b")).items()


def test_a_renamed_or_resaved_image_keeps_its_split_and_another_seed_draws_anew(tmp_path):
    table(tmp_path, range(12))
    first = splits(indexed(tmp_path))
    assert splits(indexed(tmp_path, "split_seed=1")) != first
    for number in range(12):
        picture(number).save(tmp_path / f"raw/{number}.jpg", quality=50)
    assert splits(indexed(tmp_path)) == first
    (tmp_path / "raw/below").mkdir()
    for name in first:
        (tmp_path / "raw" / name).rename(tmp_path / "raw/below" / name)
    assert splits(indexed(tmp_path)) == {f"below/{name}": split for name, split in first.items()}


@pytest.mark.parametrize("seed", range(3))
def test_people_stay_on_one_side_as_their_images_arrive(tmp_path, seed):
    for count in (150, 600):
        table(tmp_path, range(count), person=lambda number: f"p{number % 300}")
        index = indexed(tmp_path, f"split_seed={seed}")
        assert len(set(zip(index.people, index.splits, strict=True))) == min(count, 300)
    assert np.bincount(index.splits) / 600 == pytest.approx([0.6, 0.1, 0.3], abs=0.07)


def test_one_person_with_most_of_the_images_trains(tmp_path):
    table(tmp_path, range(60), person=lambda number: max(number, 49))
    for seed in range(6):
        index = indexed(tmp_path, f"split_seed={seed}")
        assert splits(index)["0.jpg"] == "train"
        assert set(index.splits) == {0, 1, 2}


def test_a_person_split_needs_people(tmp_path):
    table(tmp_path, range(9))
    assert "who is in each image" in indexed(tmp_path, "split=person", fails=True)


def frames(folder, people, split=None):
    (folder / "raw").mkdir()
    rows = [["image", "hat", "split"]]
    for person in range(people):
        image = picture(person)
        shifted = Image.fromarray(np.roll(np.asarray(image), (1, 1), (0, 1)))
        darker = ImageEnhance.Brightness(image.crop((1, 2, 48, 112))).enhance(0.8).resize((60, 140))
        for number, frame in enumerate((image, shifted, darker)):
            frame.save(folder / f"raw/{person}_{number}.jpg", quality=70)
            rows.append([f"{person}_{number}.jpg", person % 2, split[number] if split else ""])
    write_csv(folder / "raw/labels.csv", rows)


def test_near_duplicates_stay_on_one_side(tmp_path):
    def sides(index):
        return len({(name.partition("_")[0], split) for name, split in splits(index).items()})

    frames(tmp_path, 40)
    index = indexed(tmp_path)
    assert (sides(index), set(index.splits)) == (40, {0, 1, 2})
    assert len(set(index.twins)) == 40
    assert sides(indexed(tmp_path, "near_duplicates=ignore")) > 60


def test_near_duplicates_in_given_splits_are_counted(tmp_path):
    frames(tmp_path, 10, ["train", "val", "test"])
    output = run(tmp_path, "lgnet-pipeline", "index", "--dataset=own", "--set=dataset.root=raw").output
    assert "10 have a near-duplicate there, of which 0 have the same bytes" in output


def test_finding_twins_compares_a_bounded_number_of_pairs(monkeypatch):
    from lgnet.datasets import twins

    random, compared, count = np.random.default_rng(0), [], np.bitwise_count
    monkeypatch.setattr(np, "bitwise_count", lambda words: compared.append(len(words)) or count(words))
    sketches = random.integers(256, size=(20_000, twins.SKETCH_BYTES), dtype=np.uint8)
    sketches[:500] = sketches[500:1000] ^ np.packbits(random.random((500, 1024)) < 0.07, axis=1)
    sketches[10_000:] = sketches[-1]
    groups = twins.twin_groups(sketches)
    assert (groups[:500] == groups[500:1000]).all()
    assert len(set(groups)) == 9501
    assert sum(compared) < 400 * len(sketches)


def test_a_sketch_does_not_take_blank_images_for_twins():
    from lgnet.datasets import twins

    blanks = [np.asarray(Image.new("RGB", (9, 20), (shade, 0, 0))) for shade in range(5)]
    sketches = np.frombuffer(b"".join(map(twins.sketch, blanks)), np.uint8).reshape(5, -1)
    assert len(set(twins.twin_groups(sketches))) == 5


def test_no_score_counts_an_image_that_an_ancestor_saw(tmp_path):
    table(tmp_path, range(60))
    (tmp_path / "params.yaml").write_text(SMALL_PARAMS)
    run_stages(tmp_path, "--set=proposals.source=grid", stop="stage1")
    seen = {name for name, split in splits(read_index(tmp_path)).items() if split != "test"}
    # The grandparent alone has seen the first cut's images.
    shutil.copy(tmp_path / "data/own/stage1.safetensors", tmp_path / "first.safetensors")
    table(tmp_path, range(100, 120))
    run_stages(
        tmp_path, "--set=proposals.source=grid", "--set=stage1.weights=first.safetensors", stop="stage1"
    )
    shutil.copy(tmp_path / "data/own/stage1.safetensors", tmp_path / "second.safetensors")

    table(tmp_path, range(60))
    options = ["--set=dataset.split_seed=5", "--set=stage1.weights=second.safetensors"]
    run_stages(tmp_path, "--set=proposals.source=grid", *options)
    test = {name for name, split in splits(read_index(tmp_path)).items() if split == "test"}
    scores = json.loads((tmp_path / "reports/own/metrics.json").read_text())["lgnet"]["test"]
    assert 0 < scores["images"] == len(test - seen) < len(test)
    assert f"Left out {len(test & seen)} images" in (tmp_path / "reports/own/report.html").read_text()


def test_lgnet_evaluate_scores_every_image_that_the_model_has_not_seen(finished, tmp_path):
    shutil.copytree(finished / "raw", tmp_path / "raw")
    with io.StringIO((tmp_path / "raw/labels.csv").read_text()) as lines:
        rows = [line.strip().split(",") for line in lines]
    write_csv(tmp_path / "raw/labels.csv", [[row[0], *row[2:]] for row in rows])
    arguments = ["evaluate", finished / "data/own/model.safetensors", "--root=raw", "-o", "scores.json"]
    for options, count, words in (([], 12, "Left out 36"), (["--split=all"], 48, "The model saw 36")):
        assert words in run(tmp_path, "lgnet", *arguments, "--set=evaluate.resamples=20", *options).output
        assert json.loads((tmp_path / "scores.json").read_text())["images"] == count

    table(tmp_path / "new", range(30))
    run(tmp_path / "new", "lgnet", *arguments, "--set=evaluate.resamples=20")
    assert json.loads((tmp_path / "new/scores.json").read_text())["images"] == 30
