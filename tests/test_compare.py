"""``rvos compare``, against evaluations, the chapters' tables and SciPy."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from benchmarks import davis
from PIL import Image
from scipy import stats
from test_readers import a2d  # noqa: F401
from tiny import tiny_model

import rvos
from rvos.cli import main
from rvos.evaluation import Record, evaluate
from rvos.evaluation.report import summarise
from rvos.evaluation.scoring import Outcome
from rvos.loading.weights import write_weights
from rvos.reproduction import Study, comparison, read_tables, study
from rvos.reproduction.comparison import Comparison
from rvos.reproduction.tables import HTR, REFERFORMER

SHAPES = {"dataset": "ref-shapes", "device": "cpu"}


@pytest.fixture
def evaluated(monkeypatch):
    """The models that were scored. Only the first video is, whatever the limit."""
    models = []

    def spy(model, *arguments, **choice):
        models.append(model)
        return evaluate(model, *arguments, **choice | {"limit": 1})

    monkeypatch.setattr(comparison, "evaluate", spy)
    return models


def test_groups_of_shipped_seeds_give_the_chapters_intervals(evaluated, capsys, tmp_path):
    line = ["compare", "htr-book-seed*", "referformer-book-seed*", "--dataset", "ref-shapes"]
    assert main([*line, "--json", "--plot", str(tmp_path / "plot.png")]) == 0
    found = json.loads(capsys.readouterr().out)
    table = read_tables("htr-1", study=Study(out=tmp_path))["htr-1"]
    assert set(found) == set(table.table.measures) and not evaluated
    for measure, interval in found.items():
        x = table.difference((HTR, REFERFORMER), measure)
        assert interval == pytest.approx({"mean": x.mean, "low": x.low, "high": x.high})
    assert Image.open(tmp_path / "plot.png").width > 400


def test_the_records_of_ref_shapes_2_serve_only_that_benchmark(evaluated, tmp_path):
    found = rvos.compare("htr-book-2-seed*", "referformer-book-2-seed*", "ref-shapes-2")
    table = read_tables("htr-1", study=Study(out=tmp_path, dataset="ref-shapes-2"))["htr-1"]
    for measure, interval in found.items():
        assert interval["mean"] == pytest.approx(table.difference((HTR, REFERFORMER), measure).mean)
    for dataset, scored in {"ref-shapes-2": "htr-book", "ref-shapes": "htr-book-2"}.items():
        evaluated.clear()
        rvos.compare("htr-book", "htr-book-2", dataset, limit=1, device="cpu")
        assert [model.name for model in evaluated] == [scored]


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_a_plot_replaces_itself_until_it_is_edited(suffix, tmp_path):
    plot = tmp_path / f"plot.{suffix}"
    line = ["compare", "htr-book", "tce-book", "--dataset=ref-shapes", f"--plot={plot}"]
    assert main(line) == main(line) == 0
    plot.write_bytes(edited := b" " + plot.read_bytes())
    assert main(line) == 2 and plot.read_bytes() == edited


def test_a_record_and_an_evaluation_of_the_same_weights_agree(tmp_path):
    (run := tmp_path / "my run, [1]").mkdir()
    shutil.copy(study.shipped_weights(HTR.row), run / "model.safetensors")
    found = rvos.compare(str(run), "htr-book", limit=2, **SHAPES)
    assert "shipped records: 1" in str(found) and "Provisional" in str(found)
    assert found["J&F"]["mean"] == pytest.approx(0, abs=0.2)


def test_a_record_is_used_only_for_its_own_model_and_videos(evaluated):
    def scored(model, **choice):
        evaluated.clear()
        rvos.compare(model, "referformer-book", limit=1, **SHAPES | choice)
        return len(evaluated)

    def load(**settings):
        return rvos.load("htr-book", device="cpu", **settings)

    spoiled = load()
    assert scored(spoiled) == 0
    next(spoiled.network.parameters()).data.neg_()
    assert [scored(x) for x in ("htr-book", load(), load(ratio=0.5))] == [0, 0, 0]
    assert [scored(x) for x in (load(top_k=3), replace(load(), precision="bf16"), spoiled)] == [
        1
    ] * 3
    assert [scored("htr-book", **x) for x in ({"seed": 1}, {"split": "val"}, {"fresh": True})] == [
        2
    ] * 3


def test_a_record_of_other_weights_is_passed_over(evaluated, monkeypatch):
    monkeypatch.setattr(
        study, "digest", lambda path, whole=study.digest: "" if "htr" in path.name else whole(path)
    )
    rvos.compare("htr-book", "referformer-book", limit=1, **SHAPES)
    assert [model.name for model in evaluated] == ["htr-book"]


def test_a_kept_evaluation_is_reused_until_the_model_changes(tmp_path, monkeypatch):
    def compare():
        return rvos.compare(file, other, split="val", limit=1, out=tmp_path / "kept", **SHAPES)

    file, other, network = tmp_path / "a.safetensors", tiny_model(), tiny_model(iqt=True).network
    write_weights(network, file)
    first = compare()
    monkeypatch.setattr(rvos.Segmenter, "predict", lambda *_, **__: pytest.fail("scored again"))
    assert compare() == first
    next(network.parameters()).data.neg_()
    write_weights(network, file)
    with pytest.raises(pytest.fail.Exception):
        compare()


def test_on_ref_davis17_the_means_are_the_benchmarks_own(tmp_path):
    davis(tmp_path)
    a, b = tiny_model(), tiny_model(iqt=True)
    for file in tmp_path.glob("davis_text_annotations/*"):  # These models know few words.
        file.write_bytes(re.sub(rb' caf[^"]*', b"", file.read_bytes()))
    found = rvos.compare(a, b, "ref-davis17", tmp_path)
    ours, theirs = (evaluate(x, "ref-davis17", tmp_path).summary for x in (a, b))
    assert ours["J&F"] != theirs["J&F"]
    for measure, interval in found.items():
        assert interval["mean"] == pytest.approx(ours[measure] - theirs[measure], abs=1e-4)


def test_on_a2d_sentences_the_measures_are_those_of_single_frames(a2d):  # noqa: F811
    a, b = tiny_model(), tiny_model(iqt=True)
    found = rvos.compare(a, b, "a2d-sentences", a2d)
    ours, theirs = (evaluate(x, "a2d-sentences", a2d).summary for x in (a, b))
    assert "J&F" not in found and ours["overall_IoU"] != theirs["overall_IoU"]
    for measure, interval in found.items():
        assert interval["mean"] == pytest.approx(ours[measure] - theirs[measure])


def test_measures_of_single_frames_have_the_benchmarks_means():
    random, records = np.random.default_rng(0), []
    for number in range(40):
        j, union = random.random(random.integers(1, 5)).tolist(), int(random.integers(10, 999))
        sums = {"intersection": int(union * j[0]), "union": union}
        records.append(Record(f"v{number // 2}", str(number), j=j, f=j, **sums))
    expected = summarise({}, [Outcome(40, records=records)], "actor").summary
    means = comparison._by_frame(records).mean()
    assert len(means) == 7 and dict(means) == pytest.approx({x: expected[x] for x in means.index})


@pytest.mark.parametrize(("a", "b"), [([3.0], [1, 2, 4.5]), ([3.0, 7], [1, 2, 4.5])])
def test_groups_of_unequal_size_have_students_two_sample_interval(a, b):
    sides = ([pd.DataFrame({"J": np.full(30, x)}) for x in side] for side in (a, b))
    found = Comparison("", *sides)["J"]
    expected = stats.ttest_ind(a, b).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected)


def test_patterns_lists_and_commas_name_the_same_group(tmp_path):
    runs = [str(tmp_path / f"run{seed}") for seed in range(3)]
    for run in runs:
        Path(run).mkdir()
    for group in (runs, ", ".join(runs), tmp_path / "run*", [runs[0], f"{tmp_path}/run[12]"]):
        assert comparison._members(group) == runs


def test_a_name_stays_text_in_the_plot():
    scores = [pd.DataFrame({"J": [1.0, 2.0]})]
    Comparison(r"A: runs/$\x$", scores, scores).plot().figure.canvas.draw()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("htr-book htr-bok", "did you mean 'htr-book'"),
        ("htr-book runs/none*", "does not exist"),
        ("htr-book, tce-book", "is empty"),
        ("htr-book,htr-book-seed0 tce-book", "twice"),
        ("htr-book tce-book-seed* --seed 1", "cannot be scored again"),
        ("htr-book tce-book-2-seed*", "test split of ref-shapes-2"),
        ("htr-book tce-book --limit 0", "at least 1"),
        ("htr-book tce-book --plot plot.txt", "will not write"),
        ("htr-book tce-book --plot theirs.png", "will not write"),
    ],
)
def test_mistakes_take_one_line_and_come_before_any_work(
    arguments, message, evaluated, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("theirs.png").write_text("theirs")
    assert main(["compare", *arguments.split(), "--dataset", "ref-shapes"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not evaluated and Path("theirs.png").read_text() == "theirs"
