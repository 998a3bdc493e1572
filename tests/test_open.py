"""``htr-open`` and its parts. The model comes from the hub."""

from functools import partial
from itertools import pairwise, permutations, product

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import Owlv2Config, Owlv2ForObjectDetection

import rvos
from rvos.config import HTR_OPEN
from rvos.data import open_dataset
from rvos.hardware import inference
from rvos.model.clip import Clip
from rvos.model.open_language import Description, contradict, describe
from rvos.model.open_memory import snap_to_edges
from rvos.model.open_motion import Cells
from rvos.model.open_referrer import DetectorReferrer
from rvos.model.open_rivals import keep_apart
from rvos.model.open_tracks import best_path, follow
from rvos.video import Video
from rvos.weights import read_weights

LEFT, MIDDLE, RIGHT = ([x, 0.4, x + 0.2, 0.6] for x in (0.1, 0.4, 0.7))
STILL = Cells.from_maps(torch.eye(100).view(1, 100, 10, 10).expand(3, -1, -1, -1))


@pytest.fixture(scope="module")
def model():
    return rvos.load()


@pytest.fixture(scope="module")
def bird():
    return next(iter(Video(rvos.DEMO_CLIP)))


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("a boy riding a bicycle", "a boy"),
        ("the tall woman in a red coat", "the tall woman"),
        ("a running dog on the grass", "a running dog"),
        ("a red and white racing car on a track", "a red and white racing car"),
        ("the leftmost dog", "the dog"),
        ("a middle-aged man", "a middle-aged man"),
        ("a black swan", "a black swan"),
        ("the building", "the building"),
        ("left", "left"),
        ("un garçon à vélo", "un garçon à vélo"),
    ],
)
def test_subject(sentence, expected):
    assert describe(sentence).subject == expected


@pytest.mark.parametrize(
    ("sentence", "text", "places"),
    [
        ("the man on the far right holds a cup", "the man holds a cup", ("right",)),
        ("a cat in the top left corner of the frame", "a cat", ("left", "top")),
        ("a cat at the bottom of the picture", "a cat", ("bottom",)),
        ("a cat on the left-hand side", "a cat", ("left",)),
        ("the smaller cat", "the cat", ("small",)),
        ("a cat walking from right to left", "a cat walking", ("leftwards",)),
        ("a cat sitting to the left", "a cat sitting", ("left",)),
        ("a cup in the left hand", "a cup in the left hand", ()),
        ("a cat in front of a car", "a cat in front of a car", ()),
    ],
)
def test_words_of_position(sentence, text, places):
    description = describe(sentence)
    assert (description.text, description.places) == (text, places)


def test_every_part_of_a_description():
    assert describe("A boy on the left riding a bicycle without a helmet") == Description(
        "a boy riding a bicycle", "a boy", ("a bicycle",), ("a helmet",), ("left",), "action"
    )


@pytest.mark.parametrize("seed", range(5))
def test_linking_finds_the_best_of_all_paths(seed):
    torch.manual_seed(seed)
    worth, links = torch.randn(4, 3), torch.randn(3, 3, 3)

    def total(path):
        steps = enumerate(pairwise(path))
        return worth[range(4), path].sum() + sum(links[t, a, b] for t, (a, b) in steps)

    assert best_path(worth, links).tolist() == max(
        map(list, product(range(3), repeat=4)), key=total
    )


def panning_scene():
    """Three 20×20 maps. The camera pans with LEFT, MIDDLE goes the other way, RIGHT is scenery."""
    torch.manual_seed(0)
    world, (followed, oncoming) = torch.randn(64, 20, 22), torch.randn(2, 64, 4, 4)
    maps = torch.stack([world[..., t : t + 20] for t in range(3)])
    maps[:, :, 8:12, 2:6] = followed
    for t in range(3):
        maps[t, :, 8:12, 10 - 2 * t : 14 - 2 * t] = oncoming
    return Cells.from_maps(maps)


def test_motion_is_measured_against_the_scenery():
    _, moving, drift = panning_scene().pool(torch.tensor([[LEFT, RIGHT]] * 3))
    assert (moving[:, 0] > 0.8).all() and (drift[:, 0] > 0.8).all()
    assert (moving[:, 1] < 0.05).all()


def chosen(sentence, boxes, cells, **nouns):
    """Follow a sentence through three frames, where a phrase gets the logits of its first noun."""
    parts = describe(sentence)
    logits = {
        phrase: torch.tensor(nouns[phrase.split()[1]]).expand(3, -1)
        for phrase in (parts.text, parts.subject, *parts.touching, *parts.lacking)
    }
    return follow(parts, logits, torch.tensor([boxes] * 3), cells).boxes


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("a man on the left", LEFT),
        ("a man in the middle", MIDDLE),
        ("the rightmost man", RIGHT),
        ("a man with a hat", RIGHT),
        ("a man without a cap", LEFT),
        ("a man", MIDDLE),
    ],
)
def test_words_choose_among_look_alikes(sentence, expected):
    hat, cap = [0.75, 0.4, 0.85, 0.45], [0.45, 0.4, 0.55, 0.45]
    nouns = {
        "man": [-1.2, -1.0, -1.3, -9, -9],
        "hat": [-9, -9, -9, -1.0, -9],
        "cap": [-9, -9, -9, -9, -1.0],
    }
    track = chosen(sentence, [LEFT, MIDDLE, RIGHT, hat, cap], STILL, **nouns)
    assert torch.equal(track, torch.tensor([expected] * 3))


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [("the car parked", RIGHT), ("a car heading right", LEFT), ("a car heading left", MIDDLE)],
)
def test_verbs_choose_between_moving_and_still(sentence, expected):
    track = chosen(sentence, [LEFT, MIDDLE, RIGHT], panning_scene(), car=[-1.0, -1.0, -1.2])
    assert torch.equal(track, torch.tensor([expected] * 3))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("the dog on the left", "the rightmost dog", True),
        ("a red car", "a blue car", True),
        ("a man with a black belt", "a boy wearing a blue belt", True),
        ("a boy riding a bicycle", "a red bicycle", True),
        ("a man in a helmet", "a man without a helmet", True),
        ("a red car", "a red and white car", False),
        ("a gray goat", "a grey goat", False),
        ("a man in a white shirt", "a man in blue jeans", False),
        ("the top dog", "the dog on the left", False),
        ("a dog next to a dog", "a dog", False),
        ("a boy", "a child", False),
    ],
)
def test_which_descriptions_exclude_each_other(first, second, expected):
    first, second = describe(first), describe(second)
    assert contradict(first, second) == contradict(second, first) == expected


def apart(*rows):
    """The boxes of sentences that all differ, each with its logits for LEFT, MIDDLE and RIGHT."""
    boxes = torch.tensor([[LEFT, MIDDLE, RIGHT]] * 3)
    followers = [
        partial(follow, describe("it"), {"it": torch.tensor([row] * 3)}, boxes, STILL)
        for row in rows
    ]
    tracks = keep_apart(followers, lambda *_: True)
    return [int((track.boxes == boxes.movedim(1, 0)).all((1, 2)).nonzero()) for track in tracks]


def test_the_sentences_that_lose_least_move_whatever_their_order():
    rows = [(-1.2, -1.0, -5.0), (-5.0, -1.0, -5.0), (-1.1, -1.0, -1.15)]
    assert [apart(row) for row in rows] == [[1]] * 3
    for order in permutations(range(3)):
        assert apart(*(rows[i] for i in order)) == list(order)


def test_a_sentence_with_no_good_alternative_stays():
    assert apart((-4.0, -1.0, -4.0), (-3.0, -1.0, -5.0)) == [1, 1]


def test_a_blurred_outline_snaps_to_the_colour_edge():
    colours = (torch.arange(32) >= 16).float().expand(1, 3, 8, 32)
    blurred = ((torch.arange(32) - 16.6) / 2).sigmoid().expand(1, 1, 8, 32)
    assert not torch.equal(blurred > 0.5, colours[:, :1] > 0.5)
    assert torch.equal(snap_to_edges(blurred, colours) > 0.5, colours[:, :1] > 0.5)


def test_the_shipped_file_has_the_config_of_its_recipe(model):
    assert model.config == HTR_OPEN


def test_two_sentences_find_their_own_objects(model, shared):
    videos = open_dataset("ref-davis17", shared / "data" / "DAVIS")
    video = next(video for video in videos if video.name == "bmx-trees")
    expressions, frames = [video.expressions[i] for i in (2, 6)], [0, 1, 2]
    assert [e.text for e in expressions] == ["a bmx bike", "a boy riding a bmx bike"]
    results = model.segment(video.frames(frames), [e.text for e in expressions])
    truths = [video.masks(e, frames) for e in expressions]
    overlap = np.array([[rvos.metrics.jaccard(r.masks, t).min() for t in truths] for r in results])
    assert overlap[0, 0] > 0.3 and overlap[1, 1] > 0.6
    assert overlap[0, 1] < 0.2 and overlap[1, 0] < 0.2


def test_a_portrait_image_and_sentences_as_typed(model, bird):
    portrait = bird[1:, 170:441]
    long = "the white bird" + " that is white" * 10  # more than the detector reads at once
    sentences = ["the white bird", "  The WHITE bird. ", long, f"{long} too", "白い鳥 ☺"]
    plain, typed, wordy, wordier, _ = model.segment(portrait, sentences)
    assert plain.reference_frames == [0]
    for result in (plain, wordy):
        assert result.masks[0, 200, 130] and not result.masks[0, 20, 250]
    assert np.array_equal(typed.masks, plain.masks)
    assert wordier.scores != wordy.scores  # The last word counts.


def test_a_sentence_that_matches_nothing_is_empty_and_draws_nothing(model, bird, monkeypatch):
    monkeypatch.setattr(model.network.referrer.mask_model, "get_image_embeddings", None)
    result = model.segment(bird, "a yellow school bus")
    assert not np.asarray(result.masks).any() and result.scores.max() < 1e-3


def test_an_object_that_enters_late_is_drawn_only_then(model, bird):
    frames = np.stack([np.tile(bird[:, :80], (1, 8, 1))] * 4 + [bird])
    result = model.segment(frames, "the white bird")
    assert result.reference_frames == [4]
    covered = np.asarray(result.masks).mean((1, 2))
    assert covered[:4].max() < 0.01 and covered[4] > 0.1


def test_an_object_that_leaves_and_returns_is_empty_between(model, bird):
    frames = np.stack([bird, np.tile(bird[:, :80], (1, 8, 1)), bird[:, ::-1]])
    result = model.segment(frames, "the white bird")
    covered = np.asarray(result.masks).mean((1, 2))
    assert result.reference_frames == [0, 2] and covered[1] < 0.01 and covered[::2].min() > 0.1


def test_two_sentences_that_differ_share_out_two_look_alikes(model, bird):
    twins = np.concatenate([bird[:, 150:470]] * 2, axis=1)
    sentences = ["a white bird", "a grey bird", "the bird"]

    def sides(results):
        return [int(np.argwhere(r.masks[0])[:, 1].mean() > 320) for r in results]

    white, grey, _ = sides(model.segment(twins, sentences))
    assert white != grey
    assert len({*sides(model.segment(twins, [sentences[0], sentences[2]]))}) == 1


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_owlv2_boxes_allow_for_its_padding(model, tmp_path, precision):
    tokenizer = model.network.referrer.tokenizer
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    small["num_attention_heads"] = 2
    vision = {**small, "image_size": 64, "patch_size": 16}
    config = Owlv2Config(text_config=small, vision_config=vision, projection_dim=16)
    detector = Owlv2ForObjectDetection(config)
    for parameter in detector.box_head.parameters():  # Each box is then its own patch.
        torch.nn.init.zeros_(parameter)
    detector.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    referrer = DetectorReferrer(model.config.replace(detector=str(tmp_path)))
    clip = Clip.from_frames([torch.randint(256, (2, 32, 64, 3), dtype=torch.uint8)])
    with inference(torch.device("cpu"), precision):
        detections = referrer.encode(clip, [torch.randn(1, 2, 8, 2, 4)])
        assert referrer.score(detections, ["a dog on a sofa"]).score_logits.isfinite().all()
    assert detections.boxes[0, 0].tolist() == pytest.approx([0.125, 0.25, 0.375, 0.75], abs=0.01)


def test_a_click_finds_the_object_that_no_sentence_matched(model, bird):
    frames = np.stack([bird, bird[:, ::-1]])
    named = model.segment(bird, rvos.DEMO_SENTENCE).masks[0]
    y, x = np.argwhere(named).mean(0)
    result = model.segment(frames, "a submarine", corrections={0: (x, y)})
    assert result.reference_frames == [0]
    assert (rvos.metrics.jaccard(np.asarray(result.masks), [named, named[:, ::-1]]) > 0.8).all()


def propagated(model, video, frames, **settings):
    """J on the later frames, from the true mask of the first."""
    truth = video.masks(video.expressions[0], frames)
    result = model.with_settings(**settings).segment(
        video.frames(frames), "a yellow school bus", corrections={0: truth[0]}
    )
    return rvos.metrics.jaccard(result.masks, truth)[1:].mean()


def test_training_sharpens_outlines_and_each_read_works_alone(model, shared):
    videos = open_dataset("ref-davis17", shared / "data" / "DAVIS")
    camel, plain = next(x for x in videos if x.name == "camel"), rvos.load(trained_memory=False)
    assert propagated(model, camel, [0, 12]) > propagated(plain, camel, [0, 12]) > 0.7
    assert propagated(model, camel, [0, 12], memory="local") > 0.7
    assert propagated(model, camel, [0, 12], memory="global") > 0.3  # a blob, but not nothing


def test_a_run_trains_and_stores_only_the_memory(model, bird, tmp_path):
    (tmp_path / "ImageSets/2016").mkdir(parents=True)
    (tmp_path / "ImageSets/2016/train.txt").write_text("bird\n")
    mask = np.zeros(bird.shape[:2], np.uint8)
    mask[60:, 220:300], mask[60:, 300:400] = 1, 2
    for name, picture in {
        "JPEGImages/480p/bird/0.jpg": bird,
        "Annotations/480p/bird/0.png": mask,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(picture).save(tmp_path / name)
    (video,) = open_dataset("davis16", tmp_path)
    assert np.array_equal(video.masks(video.expressions[0], [0])[0], mask > 0)

    settings = {"root": tmp_path, "init": "htr-open", "short_sides": [64], "progress": False}
    rvos.train("htr-open", tmp_path / "run", steps=1, **settings)
    run = rvos.train("htr-open", tmp_path / "run", steps=2, resume=True, **settings)
    before, (_, after) = model.network.memory.state_dict(), read_weights(run / "model.safetensors")
    assert before.keys() == after.keys()
    assert all(0 < (before[key].cpu() - after[key]).abs().max() < 0.05 for key in before)
    assert sum(file.stat().st_size for file in run.iterdir()) < 2e6
    assert rvos.load(run).segment(bird, "the white bird").masks[0, 200, 300]
