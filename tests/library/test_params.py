import re

import pytest

from lgnet.base.errors import LGNetError
from lgnet.config.params import load_params
from lgnet.config.presets import PRESETS
from lgnet.config.settings import ESSENTIAL, Settings
from support import REPOSITORY, run


def load(tmp_path, text="", *overrides, dataset="own", encoding="utf-8"):
    (tmp_path / "params.yaml").write_bytes(text.encode(encoding))
    return load_params(tmp_path / "params.yaml", dataset, overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_layers_and_types(tmp_path, encoding):
    text = "preset: Paper\r\nstage1:\r\n  lr: 1e-3\r\n  epochs: 7\r\n  batch:\r\n"
    text += "datasets: {own: {attributes: [no, 010]}}"
    settings = load(tmp_path, text, "stage1.epochs=3", "stage2.size=64x32", encoding=encoding).settings
    assert (settings.stage1.lr, settings.stage1.epochs, settings.stage1.batch) == (0.001, 3, 160)
    assert settings.stage2.size == (64, 32)
    assert settings.dataset.attributes == ("no", "010")


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("cams: {treshold: 0.3}", "seed=1", "'cams.treshold'. Did you mean 'cams.threshold'"),
        ("cams: {treshold: }", "seed=1", "'cams.treshold'"),
        ("", "stage3.lr=1", "Unknown setting 'stage3'"),
        ("", "cams.threshold=1.5", "'cams.threshold' must be a number from 0 to 0.99"),
        ("", "cams.threshold=nan", "'cams.threshold' must be"),
        ("", "cams.threshold=0,5", "'cams.threshold' must be"),
        ("", "stage1.epochs=2.5", "whole number"),
        ("", "stage2.head=sparse", "one of dense, roi"),
        ("", "stage1.size=[64]", "a list of 2"),
        ("", "cams=1", "'cams' must hold keys"),
        ("", "seed", "key=value"),
        ("preset: quick", "seed=1", "'preset' must be one of"),
        ("seed: 1\nseed: 2", "cams.subcell=no", "'seed' stands twice"),
        ("cams:\n\tthreshold: 1", "seed=1", "line 2"),
        ("datasets: [a]", "seed=1", "one key per dataset"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, override, message):
    with pytest.raises(LGNetError, match=message):
        load(tmp_path, text, override)


def test_the_first_dataset_is_the_default(tmp_path):
    params = load(tmp_path, "datasets:\n  b:\n  a: {root: x}", "datasets.b.partition=2", dataset=None)
    assert (params.dataset, params.root.as_posix(), params.settings.dataset.partition) == (
        "b",
        "data/raw/b",
        2,
    )


@pytest.mark.parametrize("name", ["../up", "a b", "$(x)", "a.b", "raw"])
def test_names_that_are_not_plain_are_refused(tmp_path, name):
    with pytest.raises(LGNetError, match="cannot name a dataset"):
        load(tmp_path, dataset=name)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_shipped_file_overrides_no_preset(tmp_path, preset):
    shipped = load_params(REPOSITORY / "params.yaml", "own", [f"preset={preset}"])
    assert shipped.settings == load(tmp_path, f"preset: {preset}").settings


def test_the_settings_command_shows_values_in_force(tmp_path):
    output = run(tmp_path, "lgnet-pipeline", "settings", "--dataset=x", "--set=cams.threshold=0.31").stdout
    assert any(line.split()[:2] == ["cams.threshold", "0.31"] for line in output.splitlines())


def test_the_defaults_are_the_fast_preset(tmp_path):
    assert load(tmp_path, "preset: fast").settings == Settings()
    assert (Settings().stage2.size, Settings().stage2.loss, Settings().affinity.power) == (
        (256, 128),
        "parts",
        4,
    )


def test_the_essential_settings_come_first(tmp_path):
    lines = run(tmp_path, "lgnet-pipeline", "settings", "--dataset=x").stdout.partition("All the others")[0]
    assert re.findall(r"(?m)^(preset|seed|\w+\.\w+) ", lines) == list(ESSENTIAL)
