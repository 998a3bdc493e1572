"""The book's weights and records belong together, and to today's code."""

import shutil
from dataclasses import replace

import pytest

import rvos
from rvos import RvosError
from rvos.loading.catalog import BOOK_WEIGHTS
from rvos.loading.weights import write_weights
from rvos.reproduction import Entry, Study, recheck
from rvos.reproduction import study as studies
from rvos.reproduction.chapters import Chapter
from rvos.reproduction.records import write_record
from rvos.reproduction.study import PRETRAINED, digest, shipped_record, shipped_weights
from rvos.reproduction.tables import REFERFORMER
from rvos.training.recipes import RECIPES


@pytest.mark.parametrize("name", BOOK_WEIGHTS)
def test_a_shipped_model_is_its_recipes(name):
    assert rvos.load(name).config == RECIPES[name].model


@pytest.mark.parametrize("name", [name for name in BOOK_WEIGHTS if PRETRAINED not in name])
def test_shipped_weights_reproduce_their_record(name, tmp_path):
    row = name.removesuffix("-2")
    study = Study(out=tmp_path, dataset="ref-shapes" if row == name else "ref-shapes-2")
    assert study.find_weights(row, 0) == BOOK_WEIGHTS[name]
    fewest = 2 if row == name else 1  # sentences in a video; a coin flip may stand alone
    assert recheck(study, Entry(row), videos=2) >= 2 * fewest


def test_the_chapters_assert_their_findings_on_the_shipped_records(tmp_path):
    assert Chapter(Study(out=tmp_path)).shipped


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A study of a copy of the shipped files, which a test may spoil."""
    monkeypatch.setattr(studies, "ASSETS", shutil.copytree(studies.ASSETS, tmp_path / "assets"))
    return Study(out=tmp_path / "out")


def test_spoiled_weights_are_caught_even_if_the_record_has_their_hash(study):
    path, record = shipped_weights(REFERFORMER.row), study.record(REFERFORMER, 0)
    network = rvos.load(path, device="cpu").network
    next(network.backbone.parameters()).data.neg_()
    write_weights(network, path)
    with pytest.raises(RvosError, match="another hash"):
        recheck(study, REFERFORMER)
    write_record(replace(record, weights=digest(path)), shipped_record(REFERFORMER, 0))
    with pytest.raises(RvosError, match="another j"):
        recheck(study, REFERFORMER)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(RvosError, match="damaged"):
        recheck(study, REFERFORMER)


@pytest.mark.parametrize(
    ("column", "error"), [("j", 0.01), ("f", 0.01), ("min_j", 0.05), ("wrong_object", 0.05)]
)
def test_a_record_that_is_spoiled_beyond_its_first_videos_is_caught(study, column, error):
    record = study.record(REFERFORMER, 0)
    record.samples[column][150:] = [x + error for x in record.samples[column][150:]]
    write_record(record, shipped_record(REFERFORMER, 0))
    with pytest.raises(RvosError, match=f"another {column}"):
        recheck(study, REFERFORMER)


def test_shipped_weights_stand_for_no_other_seed_or_study(study):
    assert study.find_weights(REFERFORMER.row, 1) is None
    assert recheck(replace(study, fresh=True), REFERFORMER) == 0
