"""The study on Ref-Shapes 2, and what its recipes add to the papers'."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch
from safetensors import safe_open

import rvos
from rvos import RvosError
from rvos.cli import main
from rvos.data.shapes import RefShapes2
from rvos.evaluation import evaluate
from rvos.loading.catalog import BOOK_WEIGHTS
from rvos.model.referformer import Candidates
from rvos.reproduction import Entry, Study, read_tables, recheck, reproduce
from rvos.reproduction.records import RunRecord, write_record
from rvos.reproduction.tables import FTF, HTR, REFERFORMER, TCE
from rvos.runtime import release
from rvos.runtime.selectors import evenly_spaced
from rvos.training.losses import referring_losses
from rvos.training.optimiser import build_optimisers
from rvos.training.recipes import RECIPES
from rvos.training.samples import Samples, Targets, choose_frames, open_videos
from rvos.training.start import initial_network

STUDY = Study(dataset="ref-shapes-2")


def test_all_rows_get_the_same_data_and_steps():
    rows = {entry.row for table in STUDY.tables().values() for entry in table.entries}
    recipes = [STUDY.recipe(row, 0) for row in rows]
    assert len({(x.dataset, x.split, x.steps, x.first_split, x.first_share) for x in recipes}) == 1


@pytest.mark.parametrize("name", ["steps", "iou_aware_scores", "read_weight", "first_split"])
def test_a_readers_row_can_undo_each_of_our_additions(name, tmp_path):
    undone = getattr(RECIPES["htr-book"], name)
    (file := tmp_path / "mine.toml").write_text(f'base="htr-book-2"\n{name}={json.dumps(undone)}')
    study = replace(STUDY, recipes={"mine": file})
    ours = study.setup(HTR.row, 1)
    assert ours[name] != undone and study.setup("mine", 1) == ours | {name: undone}


@pytest.mark.parametrize(
    ("dataset", "base", "remedy"),
    [("ref-shapes-2", "htr-book", "htr-book-2$"), ("ref-shapes", "htr-book-2", "htr-book$")],
)
def test_a_row_that_trains_on_the_other_benchmark_is_refused(dataset, base, remedy):
    with pytest.raises(RvosError, match=f"mine trains on .* {remedy}"):
        Study(recipes={"mine": base}, dataset=dataset)


@pytest.mark.parametrize("init", ["pretrained-book", "pretrained-book-2", "htr-book", "htr-book-2"])
def test_a_row_starts_from_the_weights_that_it_names(init, tmp_path):
    recipes = {"mine": RECIPES["htr-book-2"].replace(init=init)}
    assert replace(STUDY, out=tmp_path, recipes=recipes).start("mine", 0) == BOOK_WEIGHTS[init]


def test_a_second_stage_starts_from_its_own_seed(tmp_path):
    study = replace(STUDY, out=tmp_path)
    assert study.start("two-stage-book", 1) == study.weights(REFERFORMER.row, 1)


def test_a_curriculum_changes_only_the_first_steps():
    def names(recipe):
        samples = Samples(open_videos(recipe), recipe)
        return [samples[index].name for index in range(6)]

    recipe = STUDY.recipe(REFERFORMER.row, 0).replace(steps=8, batch=2, first_share=0.25)
    taught = names(recipe)
    assert all(name.startswith("v2-still-train-") for name in taught[:4])
    assert taught[4:] == names(recipe.replace(first_split=""))[4:]
    with pytest.raises(RvosError, match="first_share has no effect"):
        recipe.replace(first_split="", first_share=0.5)


@pytest.mark.parametrize("other", [{"dataset": "ref-davis17"}, {"split": "val"}])
def test_other_data_leave_the_curriculum_behind(other):
    recipe = STUDY.recipe(HTR.row, 0)
    assert recipe.replace(dataset=recipe.dataset).first_split == "still-train"
    assert recipe.replace(**other).first_split == ""
    assert recipe.replace(**other, first_split="train").first_split == "train"


def test_an_iou_aware_score_is_taught_only_where_the_mask_is_right():
    """Three frames show the object. The mask has an IoU of 1, of 1/3 and of 0 with it."""
    truth, masks = torch.zeros(2, 1, 3, 8, 16, dtype=torch.bool)
    truth[..., :8] = masks[:, 0, :, :8] = masks[:, 1, :, 4:12] = True
    targets = Targets(truth, torch.full((1, 3, 4), 0.5), truth.any((2, 3)))
    for aware, raised in {True: [True, False, False], False: [True] * 3}.items():
        scores = torch.zeros(1, 3, 1, requires_grad=True)
        candidates = Candidates(scores[..., None], scores, targets.boxes[:, :, None])
        recipe = RECIPES["htr-book"].replace(iou_aware_scores=aware)
        logits = masks[:, :, None].float() - 0.5
        referring_losses(candidates, torch.tensor([0]), logits, targets, recipe)["score"].backward()
        assert (scores.grad.flatten() < 0).tolist() == raised


def test_frames_lie_near_the_anchor_unless_told_otherwise():
    def distances(near):
        random = np.random.default_rng(0)
        clips = [choose_frames(50, range(101), 3, random, near) for _ in range(300)]
        assert all(50 in clip for clip in clips)
        return np.abs(np.array(clips) - 50).sum(1) / 2

    assert distances(True).max() <= 3
    assert distances(False).mean() == pytest.approx(25.5, abs=2)


@pytest.mark.parametrize(
    ("count", "places"),
    [(1, [[0.5, 0.5]]), (4, [[x, y] for y in (0.25, 0.75) for x in (0.25, 0.75)])],
)
def test_tokens_start_on_a_grid(count, places):
    recipe = RECIPES[FTF.row].replace(frame_tokens=count, token_grid=True)
    encoder = initial_network(recipe).referrer.encoder
    for fusion in encoder.fusions:
        found = fusion.reference(encoder.tokens).sigmoid()
        assert torch.allclose(found, torch.tensor(places), atol=1e-4)


def test_the_grid_slows_only_where_tokens_look_and_spares_trained_ones():
    recipe = RECIPES[FTF.row].replace(token_grid=True, init=FTF.row)
    network = initial_network(recipe)
    assert torch.equal(
        network.referrer.encoder.token_positions,
        rvos.load(FTF.row, device="cpu").network.referrer.encoder.token_positions,
    )
    groups = [group for x in build_optimisers(network, recipe) for group in x.param_groups]
    rates = {id(weight): group["lr"] for group in groups for weight in group["params"]}
    fusion, layer = network.referrer.encoder.fusions[1], network.referrer.encoder.layers[1]
    assert rates[id(fusion.reference.weight)] == pytest.approx(recipe.rate / 20)
    assert rates[id(fusion.token_attention.value_proj.weight)] == recipe.rate
    assert rates[id(layer.self_attention.sampling_offsets.weight)] == recipe.rate
    with pytest.raises(RvosError, match="token_grid has no effect"):
        RECIPES[HTR.row].replace(token_grid=True)


def test_evenly_spaced_references():
    assert evenly_spaced(torch.randn(12), 3) == [2, 6, 10]
    assert evenly_spaced(torch.randn(3), 3) == [0, 1, 2]


def test_coin_flips_count_in_their_own_columns_only(tmp_path):
    study = replace(STUDY, out=tmp_path, pretrain=True)
    samples = {
        "video": list("abcd"),
        "kind": ["texture", "motion", "ambiguous", "direction"],
        "ambiguity": ["no", "no", "yes", "no"],
        "frames": [10] * 4,
    } | dict.fromkeys(["j", "f", "wrong_object"], (0.8, 0.6, 0.4, 0.2))
    write_record(RunRecord(study.setup(TCE.row, 0), "", 0, samples), study.own_record(TCE, 0))
    table = read_tables("tce-1", study=study)["tce-1"]
    expected = {"all": 70, "up to 50 frames": 70, "ambiguity: no": 70, "ambiguity: yes": 40}
    for group, mean in (expected | {"kind: direction": 20}).items():
        assert table.mean(TCE, group=group) == pytest.approx(mean)


def test_a_checkout_gives_its_commit_and_says_if_it_is_edited(tmp_path, monkeypatch):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    monkeypatch.setattr(release, "CHECKOUT", tmp_path)
    made_by = release.made_by.__wrapped__
    assert made_by() == {"rvos": rvos.__version__, "commit": None}
    (tmp_path / "code.py").write_text("1")
    for arguments in ["init"], ["add", "."], ["commit", "-m", "a"], ["tag", "-am", "a", "v1"]:
        git(*arguments)
    assert made_by()["commit"] == git("rev-parse", "HEAD")
    (tmp_path / "code.py").write_text("2")
    assert made_by()["commit"] == git("rev-parse", "HEAD") + "-dirty"


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    study = Study("smoke", tmp_path_factory.mktemp("smoke"), dataset="ref-shapes-2")
    tables = ("htr-1", "control-htr", "dial-speed")
    reproduce(*tables, study=study, rows=[REFERFORMER.row, HTR.row], device="cpu", jobs=2)
    return study


def test_runs_weights_and_records_say_what_made_them(smoke):
    weights, made_by = smoke.weights(HTR.row, 0), release.made_by()
    with safe_open(weights, "pt") as file:
        assert json.loads(file.metadata()["rvos"])["made_by"] == made_by
    run = json.loads(Path(weights.parent, "run", "run.json").read_bytes())
    assert made_by.items() <= run["versions"].items()
    assert smoke.record(HTR, 0).made_by == made_by


def test_a_dials_record_has_each_settings_own_score(smoke):
    table, entry = (
        read_tables("dial-speed", study=smoke)["dial-speed"],
        Entry(HTR.row, task="speed"),
    )
    split = "test+lengths=24+speed=5"
    report = evaluate(
        rvos.load(smoke.weights(HTR.row, 0), device="cpu", precision="fp32"),
        "ref-shapes-2",
        split=split,
        limit=2,
    )
    assert table.mean(entry, group="speed 5") == pytest.approx(report.summary["J&F"], abs=1e-3)
    assert table.mean(entry, group="speed 1") != table.mean(entry, group="speed 5")
    assert recheck(smoke, entry, device="cpu", videos=3) == 6


def test_the_command_prints_the_controls_and_leaves_the_first_study_alone(smoke, capsys):
    command = ["reproduce", "--scale", "smoke", "--out", str(smoke.out), "--no-train", "--json"]
    assert main([*command, "control-htr", "--dataset", "ref-shapes-2"]) == 0
    measured = json.loads(capsys.readouterr().out)["control-htr"]["measured"]
    assert measured["htr-book+selector=evenly-spaced@swaps"]["seeds"] == [0]
    assert not replace(smoke, dataset="ref-shapes").records(HTR)
    assert main([*command, "--dataset", "ref-shape-2"]) == 2


@pytest.mark.parametrize(
    ("table", "videos"),
    [
        ("htr-1", "Ref-Shapes 2 (test)"),
        ("control-htr", "Ref-Shapes 2 (swaps-val)"),
        ("dial-speed", "Ref-Shapes 2 (dials turned)"),
        ("twins", "Ref-Shapes (test)"),
    ],
)
def test_a_caption_names_the_videos_that_were_scored(table, videos):
    assert read_tables(table, study=STUDY)[table].caption == f"Measured on {videos}"


def test_the_command_executes_the_chapter_on_its_runs(smoke):
    command = f"reproduce dial-speed --scale smoke --dataset ref-shapes-2 --rows {HTR.row}"
    assert main([*command.split(), "--device", "cpu", "--out", str(smoke.out)]) == 0
    (path,) = smoke.folder.glob("*.ipynb")
    shown = json.dumps([cell.get("outputs") for cell in nbformat.read(path, 4).cells])
    assert "MEANINGLESS" in shown and "samples agree" in shown and "(test)" not in shown


def test_a_splits_name_turns_dials():
    turned = RefShapes2("val+speed=4+lengths=8,16+featured=texture")
    assert turned.dials == RefShapes2("val", speed=4, lengths=(8, 16), featured="texture").dials
    assert turned[0].name == "v2-val-000000"
    for split, message in {"val+speed": "speed cannot be ''", "val+sped=4": "'speed'"}.items():
        with pytest.raises(RvosError, match=message):
            RefShapes2(split)
