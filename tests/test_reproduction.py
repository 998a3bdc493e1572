"""The bootstrap against outside values, tables from synthetic records, and one smoke run."""

import json
import re
import runpy
import shutil
import sys
import tarfile
import tomllib
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pytest
from scipy import stats
from tiny import tiny_network

import rvos
from rvos import RvosError
from rvos.cli import main
from rvos.data.shapes import KINDS, SCENARIOS, RefShapes
from rvos.evaluation import Record as Scored
from rvos.evaluation import evaluate
from rvos.evaluation.report import summarise
from rvos.evaluation.scoring import Outcome
from rvos.loading.weights import write_weights
from rvos.reproduction import Entry, Study, chapters, read_tables, reproduce, running
from rvos.reproduction import study as studies
from rvos.reproduction.bootstrap import Difference, paired_bootstrap, seed_spread
from rvos.reproduction.records import MCS, RunRecord, read_record, tabulate, write_record
from rvos.reproduction.running import rotate
from rvos.reproduction.tables import ENTRIES, HTR, REFERFORMER, ROWS, TABLES, TCE
from rvos.training.recipes import RECIPES

ROOT = Path(__file__).parents[1]
SHIPPING = runpy.run_path(str(ROOT / "benchmarks/ship.py"))
ship, TWO_STAGE, X_HTR = SHIPPING["ship"], Entry("two-stage-book"), Entry("xhtr-book")


def interval(gains, videos=None):
    samples = gains.shape[1]
    videos = np.arange(samples) if videos is None else videos
    found = paired_bootstrap(gains, videos, np.ones(samples, bool))
    return found.low, found.high


def test_with_equal_seeds_the_interval_is_scipys_bootstrap():
    gains = np.random.default_rng(1).normal(2, 10, 200)
    expected = stats.bootstrap([gains], np.mean, random_state=0).confidence_interval
    assert interval(np.tile(gains, (3, 1))) == pytest.approx(expected, abs=0.08)


def test_with_equal_videos_the_interval_is_students():
    by_seed = np.array([1.0, 2.0, 4.5])
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval()
    assert interval(np.tile(by_seed[:, None], 50)) == pytest.approx(expected, abs=0.2)


def test_copies_of_a_videos_samples_add_no_certainty():
    gains = np.random.default_rng(2).normal(size=(3, 40))
    assert interval(gains.repeat(5, 1), np.arange(40).repeat(5)) == pytest.approx(interval(gains))


def test_a_gap_between_groups_has_welchs_interval():
    gains, first = np.random.default_rng(3).normal(0, 5, 300), np.arange(300) < 100
    found = paired_bootstrap(np.tile(gains, (3, 1)), np.arange(300), first, ~first)
    expected = stats.ttest_ind(gains[first], gains[~first], equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("seed_spread", [0, 1, 5])
def test_the_interval_covers_the_truth(seed_spread):
    random, videos, covered = np.random.default_rng(4), np.arange(25).repeat(2), []
    for _ in range(200):
        gains = random.normal(0, 5, 25)[videos] + random.normal(0, 3, (3, 50))
        low, high = interval(gains + random.normal(0, seed_spread, (3, 1)), videos)
        covered.append(low < 0 < high)
    assert 0.89 <= np.mean(covered) <= 0.99


def test_the_spread_of_two_rows_is_the_variance_of_their_difference():
    a, b = scores = np.random.default_rng(6).normal([[80], [70]], 1, (2, 3))
    assert seed_spread(scores) == pytest.approx((np.var(a - b, ddof=1), 2))


def test_one_seed_with_a_borrowed_spread_covers_the_truth_and_alone_does_not():
    random, videos, covered = np.random.default_rng(7), np.arange(50), []
    for _ in range(200):
        spread = seed_spread(random.normal(0, 2, (8, 3)) + random.normal(0, 9, (8, 1)))
        gains = random.normal(0, 3, (1, 50)) + np.diff(random.normal(0, 2, 2))
        found = (paired_bootstrap(gains, videos, videos >= 0, None, x) for x in (spread, None))
        covered.append([x.low < 0 < x.high for x in found])
    borrowed, alone = np.mean(covered, axis=0)
    assert 0.91 <= borrowed <= 0.99 and alone < 0.5


def test_a_record_gives_the_evaluations_own_figures(tmp_path):
    random, scored = np.random.default_rng(5), []
    for number, floor in enumerate([0, 0.1, 0.3, 0.5, 0.5 + 1 / 16384, 0.9, 0.95] * 3):
        j, f = random.uniform(floor, 1, (2, 3 + number)).tolist()
        wrong = (random.random(4 + number) < 0.3).tolist()
        scored.append(Scored(f"v{number}", "0", "", {}, [floor, *j], [0, *f], wrong))
    for name in ("a", "b"):
        write_record(RunRecord({}, "", 0, tabulate(scored)), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    record = read_record(tmp_path / "a")
    expected = summarise({}, [Outcome(len(scored), records=scored)], "video").summary
    for measure in ("J&F", "J", "F", "wrong_object", *MCS):
        assert record.measure(measure).mean() == pytest.approx(expected[measure], abs=1e-4)


def test_rotation_gives_every_target_another_objects_sentence():
    for video in RefShapes("val")[:30]:
        owner = {e.text: e.objects for e in video.expressions if e.labels["ambiguity"] == "no"}
        for own, rotated in zip(video.expressions, rotate(video.expressions), strict=True):
            assert rotated.objects == own.objects != owner[rotated.text]


@pytest.mark.parametrize("name", [name for name in TABLES if TABLES[name].quoted])
def test_quoted_numbers_are_in_the_paper(name, shared):
    paper = "htr.txt" if name.startswith("htr") else "tce-rvos.txt"
    text = re.sub(r"</?[bu]>|\(\+.*?\)", "", (shared / "papers" / paper).read_text("utf-8"))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    for label, numbers in TABLES[name].quoted.rows.items():
        assert any(line.startswith(label) and numbers in line for line in lines)


@pytest.fixture
def study(tmp_path, monkeypatch):
    """An empty study, in a package that ships nothing."""
    monkeypatch.setattr(studies, "ASSETS", tmp_path / "assets")
    return Study(out=tmp_path / "out")


def invent_weights(study, row, seed, value=0):
    path = study.weights(row, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    network = tiny_network()
    next(network.parameters()).data.fill_(value)
    write_weights(network, path)
    return path


def invent(study, entry, gain=0.0, seeds=(0, 1, 2)):
    """Records of 120 samples that score about 50 + gain."""
    number = np.arange(120)
    labels = {k: np.resize(v, 120).tolist() for k, v in (SCENARIOS | {"kind": KINDS}).items()}
    about = {"video": (number // 2).tolist(), "frames": np.resize([50, 80, 81], 120).tolist()}
    for seed in seeds:
        noise = np.random.default_rng([seed, *entry.name.encode()]).normal(0, 2, 120)
        values = ((50 + gain + noise - noise.mean()) / 100).tolist()
        samples = about | labels | dict.fromkeys(["j", "f", "min_j", "wrong_object"], values)
        weights = study.weights(entry.row, seed)
        digest = studies.digest(weights) if weights.exists() else ""
        record = RunRecord(study.setup(entry.row, seed), digest, 1.0, samples)
        write_record(record, study.own_record(entry, seed))


@pytest.mark.parametrize(
    ("gain", "seeds", "verdict"),
    [
        (5, (0, 1, 2), "reproduced"),
        (0.1, (0, 1, 2), "no effect"),
        (np.resize([-20, -20, 20, 20], 120), (0, 1, 2), "inconclusive"),
        (-5, (0, 1, 2), "contradicted"),
        (5, (0, 2), "provisional"),
    ],
)
def test_verdicts(study, gain, seeds, verdict):
    invent(study, REFERFORMER)
    invent(study, TCE, gain, seeds)
    result = read_tables("tce-1", study=study)["tce-1"]
    (claim,), mean = result.summary()["claims"], pytest.approx(np.mean(gain), abs=1e-9)
    assert (claim["verdict"], claim["difference"]["mean"]) == (verdict, mean)
    assert result.mean(TCE) - 50 == mean
    assert ("provisional, 2 of 3 seeds" in str(result)) == (len(seeds) == 2)


def test_an_indicative_row_borrows_the_spread_of_the_main_rows(study):
    def verdict():
        return read_tables("htr-5", study=study)["htr-5"].summary()["claims"][1]["verdict"]

    invent(study, HTR, 3)
    invent(study, X_HTR, seeds=[0])
    assert verdict() == "provisional"  # One main row says nothing about a difference.
    invent(study, TCE)
    assert verdict() == "reproduced (indicative)"
    assert "indicative" not in str(read_tables("htr-1", study=study)["htr-1"])
    invent(study, TCE, 4, seeds=[2])
    assert verdict() == "inconclusive (indicative)"


def test_a_second_stage_follows_its_own_first_stage(study):
    missing = running._missing({(TWO_STAGE.row, 0): [TWO_STAGE]}, replace(study, pretrain=True))
    assert [*missing] == [(row, 0) for row in (studies.PRETRAINED, REFERFORMER.row, TWO_STAGE.row)]


def test_a_long_row_goes_on_from_its_namesake_with_new_clips(study):
    first, second = (study.recipe(row, 2) for row in (TCE.row, "tce-long-book"))
    assert second == first.replace(init=TCE.row, seed=3)


def test_a_first_stage_that_is_trained_anew_gets_all_its_records(study):
    runs = {("htr-long-book", 1): [Entry("htr-long-book")]}
    missing = running._missing(runs, replace(study, pretrain=True))
    assert {HTR, Entry(HTR.row, 0.5)} <= set(missing[HTR.row, 1])


def test_by_default_only_the_main_entries_get_three_seeds(study):
    plan = running.plan(["language", "htr-7", "htr-5"], study, [HTR.row, X_HTR.row], [])
    runs = Counter(entry.name for entries in plan.values() for entry in entries)
    assert runs["htr-book"] == runs["htr-book+ratio0.5"] == 3
    assert runs["htr-book+rotated"] == runs["xhtr-book"] == 1


def test_a_claim_about_groups_compares_their_gains(study):
    invent(study, REFERFORMER)
    invent(study, TCE, np.resize([10, 4, 20], 120))  # no, partial and full occlusion
    claims = read_tables("tce-5", study=study)["tce-5"].summary()["claims"]
    assert [claim["verdict"] for claim in claims[:2]] == ["contradicted", "reproduced"]


def test_lengths_have_the_papers_bounds_and_no_direction_sentences(study):
    invent(study, HTR, np.resize([0, 10, 20], 120) - 40 * (np.resize(KINDS, 120) == "direction"))
    result = read_tables("htr-10", study=study)["htr-10"]
    means = [result.mean(HTR, group=group) for group in result.table.groups]
    assert means == pytest.approx([50, 60, 70], abs=0.7)


def test_no_train_shows_missing_rows_and_writes_nothing(study, capsys):
    assert main(["reproduce", "--no-train", "--out", str(study.out)]) == 0
    printed = capsys.readouterr().out
    assert printed.count("###") == len(TABLES) and "not run" in printed
    assert not study.out.exists()


@pytest.mark.parametrize("change", [{"steps": 7}, {"rate": 0.5}, {"top_k": 3}])
def test_a_record_of_another_recipe_is_refused(study, monkeypatch, change):
    invent(study, HTR)
    monkeypatch.setitem(RECIPES, HTR.row, RECIPES[HTR.row].replace(**change))
    with pytest.raises(RvosError, match=f"different {next(iter(change))}; delete it"):
        read_tables("htr-1", study=study)


def test_a_record_of_another_benchmark_or_a_damaged_one_is_refused(study, monkeypatch):
    invent(study, HTR)
    monkeypatch.setitem(studies.VERSIONS, "ref-shapes", 2)
    with pytest.raises(RvosError, match="different ref-shapes version"):
        study.record(HTR, 0)
    path = study.own_record(HTR, 0)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(RvosError, match="damaged"):
        study.record(HTR, 0)


def test_shipped_records_serve_any_folder_unless_ignored(study, tmp_path):
    first, _ = (invent_weights(study, HTR.row, seed, seed) for seed in (0, 1))
    invent(study, HTR)
    assert len(ship(study)) == 4
    assert studies.shipped_weights(HTR.row).read_bytes() == first.read_bytes()
    other = Study(out=tmp_path / "other")
    assert reproduce("htr-1", study=other, rows=[HTR.row])["htr-1"].mean(HTR) == pytest.approx(50)
    for change in ({"fresh": True}, {"pretrain": True}, {"scale": "smoke"}):
        assert not replace(other, **change).records(HTR)


@pytest.mark.parametrize(("row", "files"), [("htr-frames3-book", 1), ("htr-cell4-book", 2)])
def test_weights_ship_only_for_a_new_model(study, row, files):
    with pytest.raises(RvosError, match="lacks records"):
        ship(study)
    invent_weights(study, row, 0)
    invent(study, Entry(row), seeds=[0])
    assert len(ship(study)) == files


def test_a_record_is_not_reused_for_other_weights(study):
    invent_weights(study, HTR.row, 0)
    invent(study, HTR, seeds=[0])
    assert study.record(HTR, 0)
    invent_weights(study, HTR.row, 0, value=1)
    assert study.record(HTR, 0) is None


@pytest.mark.parametrize(
    ("stored", "refused"),
    [
        ({"order": None, "top_k": None}, ""),  # It is older than these, which have their defaults.
        ({"rate": None}, "rate"),  # The recipe's is not the default.
        ({"tokens": 4}, "tokens"),
    ],
)
def test_a_setting_that_only_one_side_has(study, stored, refused):
    found = {k: x for k, x in (study.setup(HTR.row, 0) | stored).items() if x is not None}
    with pytest.raises(RvosError, match=f"different {refused}") if refused else nullcontext():
        study.check(found, HTR.row, 0, study.folder)


def test_a_setting_that_the_model_no_longer_lists_is_ignored(study, monkeypatch):
    invent(study, REFERFORMER)
    whole = studies.settings
    monkeypatch.setattr(
        studies, "settings", lambda x: {k: v for k, v in whole(x).items() if k != "key_width"}
    )
    assert study.record(REFERFORMER, 0).setup["key_width"] == 32


def test_records_of_release_0_5_open_and_match(tmp_path):
    with tarfile.open(ROOT / "tests/stored/records/smoke-0.5.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = Study("smoke", tmp_path)
    result = read_tables("htr-1", study=stored)["htr-1"]
    assert result.mean(HTR) == pytest.approx(5.1145167)  # as 0.5.0 printed it
    assert result.records[HTR][0].weights == studies.digest(stored.weights(HTR.row, 0))
    note = stored.weights(HTR.row, 0).with_name("setup.json")
    stored.check(json.loads(note.read_bytes()), HTR.row, 0, note)


def test_the_packages_records_fit_its_recipes_and_weights(tmp_path):
    study = Study(out=tmp_path)
    for entry in ENTRIES:
        first = study.records(entry)[0]
        if SHIPPING["ships_weights"](entry.row, study.dataset):
            assert first.weights == studies.digest(studies.shipped_weights(entry.row))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("htr-11", "unknown table"),
        ("--scale huge", "choose from book, smoke"),
        ("--rows htr", "unknown row"),
        ("htr-1 --rows ftf-book", "do not use ftf-book"),
        ("--jobs 0", "give 1 or more"),
        ("--seeds 3", "seeds (0, 1, 2)"),
        ("--recipe nowhere.toml", "cannot read the recipe"),
        ("--recipe htr-book.toml", "cannot be named 'htr-book'"),
        ("--recipe HTR.toml", "cannot be named 'HTR'"),
        ("--recipe a|b.toml", "cannot be named 'a|b'"),
        ("--recipe a/x.toml --recipe b/x.toml", "have one name"),
        ("htr-1", "add --pretrain"),
    ],
)
def test_mistakes_take_one_line(study, capsys, arguments, message):
    assert main(["reproduce", "--out", str(study.out), *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    study = Study("smoke", tmp_path_factory.mktemp("smoke"))
    reproduce(study=study, device="cpu")
    return study


def command(study):
    return ["reproduce", "--scale", study.scale, "--out", str(study.out), "--device", "cpu"]


def test_smoke_fills_every_table_and_then_has_nothing_to_do(smoke, capsys):
    assert main([*command(smoke), "--json", "--no-notebooks"]) == 0
    printed = capsys.readouterr()
    tables = json.loads(printed.out)
    assert list(tables) == list(TABLES) and not printed.err
    for table in tables.values():
        assert "MEANINGLESS" in table["caption"]
        assert all(row["seeds"] == [0] for row in table["measured"].values())
    assert len({smoke.record(Entry(row), 0).weights for row in ROWS}) == len(ROWS)
    assert not Study("book", smoke.out, fresh=True).records(HTR)
    first = studies.digest(smoke.weights(REFERFORMER.row, 0))
    assert smoke.record(TWO_STAGE, 0).setup["pre-training"] == first


def test_the_command_leaves_the_chapters_executed_on_its_runs(smoke, capfd):
    assert main([*command(smoke), "--json"]) == 0
    assert list(json.loads(capfd.readouterr().out)) == list(TABLES)
    for name in chapters.CHAPTERS:
        cells = nbformat.read(smoke.folder / name, 4).cells
        assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
        shown = json.dumps([cell.get("outputs") for cell in cells])
        assert "MEANINGLESS" in shown and "samples agree" in shown
        assert "nothing to check" not in shown and "Ref-Shapes (test)" not in shown


@pytest.mark.parametrize("module", ["papermill", "ipykernel"])
def test_the_tables_need_no_notebook_tools(study, capsys, monkeypatch, module):
    invent(study, REFERFORMER)
    invent(study, TCE)
    monkeypatch.setitem(sys.modules, module, None)
    assert main([*command(study), "tce-1"]) == 0
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert "pip install" in line and module in line and "Table 1" in printed.out


def test_only_the_tables_chapter_runs_and_its_failure_takes_a_line(study, capsys, monkeypatch):
    invent(study, REFERFORMER)
    invent(study, TCE)
    cells = [nbformat.v4.new_code_cell(code) for code in ("seed = 0", "raise ValueError(seed)")]
    cells[0].metadata.tags = ["parameters"]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    name = "14-reproducing-tce-rvos.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), study.out / name)
    monkeypatch.setattr(chapters, "FOLDERS", [study.out])
    assert main([*command(study), "tce-1", "--seeds", "2"]) == 2
    printed = capsys.readouterr()
    assert "Table 1" in printed.out and printed.err.endswith(f"{name} stopped at ValueError: 2\n")
    assert [path.name for path in study.folder.glob("*.ipynb")] == [name]


@pytest.mark.parametrize(
    ("table", "claim", "step"),
    [
        ("htr-1", 2, 53.8 - 40.8),
        ("htr-7", 0, 64.2 - 63.5),
        ("htr-10", 2, 67.0 - 61.5),
        ("tce-4", 2, (57.6 - 56.5) - (54.9 - 54.8)),
        ("tce-5", 1, (40.1 - 33.2) - (65.9 - 63.3)),
    ],
)
def test_a_claim_has_the_papers_own_step(table, claim, step):
    assert TABLES[table].quoted_step(TABLES[table].claims[claim]) == pytest.approx(step)


def test_every_claim_has_its_sign_in_the_papers_numbers():
    assert all(x.quoted_step(c) * c.direction > 0 for x in TABLES.values() for c in x.claims)


def test_every_table_has_a_chapter_and_the_wheel_has_those():
    assert set().union(*chapters.CHAPTERS.values()) == set(TABLES)
    build = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    folder = chapters.FOLDERS[0].relative_to(studies.ASSETS.parents[1]).as_posix()
    names = chapters.CHAPTERS | chapters.SHAPES_2_CHAPTERS
    expected = {f"notebooks/{name}": f"{folder}/{name}" for name in names}
    assert build["targets"]["wheel"]["force-include"] == expected


def test_a_chapter_says_what_is_missing_and_whose_runs_it_shows(study):
    invent(study, REFERFORMER)
    invent(study, HTR, 5)
    invent(study, TCE, 5, seeds=[0])
    chapter = chapters.Chapter(study)
    assert "no verdict" not in chapter.coverage(REFERFORMER, HTR)
    coverage = chapter.coverage(HTR, TCE, Entry("ftf-book"))
    assert "3 seeds: `htr-book`. Run with 1 seed: `tce-book`. Not run: `ftf-book`" in coverage
    assert "no verdict" in coverage and "your runs" in coverage and not chapter.shipped
    lines = chapter.claims("htr-1", "tce-1", "tce-4").splitlines()[4:]
    verdicts = [line.split("|")[-3].strip() for line in lines]
    assert (verdicts[0], verdicts[4], verdicts[5]) == ("**✓ reproduced**", "provisional", "not run")


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-1, 1, "no effect"), (0.2, 0.9, "no effect"), (-0.5, 1.1, "inconclusive")],
)
def test_no_effect_is_an_interval_within_one_point_of_zero(low, high, verdict):
    assert Difference((low + high) / 2, low, high, 3).verdict(+1) == verdict


def test_one_video_leaves_the_interval_open():
    assert interval(np.full((3, 4), 5.0), np.zeros(4)) == (-100, 100)


def test_our_tables_and_the_papers_share_their_layout(tmp_path):
    def labels(text):
        head, _, *lines = ([x.strip() for x in y.split("|")[1:-1]] for y in text.splitlines()[2:])
        return head, [line[0] for line in lines]

    tables = read_tables(study=Study(out=tmp_path))
    for name in ("htr-1", "htr-6", "htr-7", "htr-8", "htr-9", "tce-4", "tce-6"):
        measures = tables[name].table.quoted.columns
        assert labels(tables[name].measured(*measures)) == labels(tables[name].quoted())
    assert labels(tables["tce-5"].measured()) == labels(tables["tce-5"].quoted())
    assert labels(tables["htr-7"].measured("J")) == (
        ["Frames memorised", "J"],
        ["1%", "25%", "50%", "75%"],
    )
    assert tables["tce-4"].difference((TCE, Entry("ftf-book"))).mean == pytest.approx(
        -0.025, abs=0.025
    )
    assert "-0.0" not in str(tables["tce-4"])


@pytest.mark.parametrize("ratio", [None, 0.75])
def test_the_fp16_file_reproduces_its_record(smoke, ratio):
    model = rvos.load(smoke.weights(HTR.row, 0), device="cpu", ratio=ratio or 0.25)
    report = evaluate(model, "ref-shapes", split="val", limit=2)
    assert smoke.record(Entry(HTR.row, ratio), 0).samples == tabulate(report.records)


def test_a_stopped_run_resumes_unless_its_setup_has_changed(smoke, monkeypatch):
    path, weights = smoke.own_record(TCE, 0), smoke.weights(TCE.row, 0)
    before = path.read_bytes()
    path.unlink()
    weights.unlink()
    with monkeypatch.context() as patch:
        patch.setitem(RECIPES, TCE.row, RECIPES[TCE.row].replace(rate=0.5))
        with pytest.raises(RvosError, match="different rate; delete it"):
            reproduce("tce-1", study=smoke, device="cpu")
    reproduce("tce-1", study=smoke, device="cpu")
    assert path.read_bytes() == before  # Training again would have changed its seconds.


def test_a_readers_recipe_is_a_row_until_its_code_changes(smoke, tmp_path, capsys, monkeypatch):
    (file := tmp_path / "my idea.toml").write_text('base = "htr-book"\ntop_k = 3')
    line = [*command(smoke), "htr-1", "--recipe", str(file)]
    assert main([*line, "--json"]) == 0
    table = json.loads(capsys.readouterr().out)["htr-1"]
    assert rvos.load(smoke.weights("my idea", 0)).config.top_k == 3
    ours, theirs = (table["measured"][x]["scores"]["all"]["J"] for x in ("my idea", "htr-book"))
    gain = table["differences"]["my idea - htr-book"]["all"]["J"]["mean"]
    assert gain == pytest.approx(ours - theirs)

    monkeypatch.setattr(rvos, "train", pytest.fail)
    same = replace(smoke, recipes={"my idea": RECIPES["htr-book"].replace(top_k=3)})
    assert "| my idea minus ReferFormer" in str(reproduce("htr-1", study=same)["htr-1"])
    with monkeypatch.context() as patch:
        patch.setattr(rvos.Segmenter, "fingerprint", "of other source")
        assert main(line) == 2 and "has changed since" in capsys.readouterr().err
    file.write_text('base = "htr-book"\ntop_k = 4')
    assert main(line) == 2 and "different top_k" in capsys.readouterr().err


def test_a_record_from_another_pretraining_is_refused(smoke, tmp_path):
    copy = Study("smoke", tmp_path)
    shutil.copytree(smoke.folder / "records", copy.folder / "records")
    invent_weights(copy, studies.PRETRAINED, 0)
    with pytest.raises(RvosError, match="different pre-training"):
        copy.record(HTR, 0)
