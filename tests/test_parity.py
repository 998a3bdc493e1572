"""Full-size models against the outputs of the authors' code, at the goldens' stated tolerances."""

import json

import numpy as np
import pytest
import torch
from fill_rule import GOLDENS, checkpoint, fill

import rvos
from rvos.media.video import Video
from rvos.model.parts import position
from rvos.model.parts.batch import ClipBatch, resize

MODELS = [
    "referformer_r50",
    "referformer_swin_t",
    "referformer_video_swin_t",
    "tce_r50",
    "tce_r50_cmfpn",
    "htr_swin_l",
    "htr_video_swin_t",
]
OUTSIDE = ["referformer_video_swin_t", "htr_swin_l"]  # Other goldens cover each of their parts.
PLAIN = ["tce_r50_cmfpn", "htr_video_swin_t"]  # Between them they run every plain module.
END_TO_END = [
    "referformer_r50.e2e",
    "tce_r50.e2e",
    "tce_r50_cmfpn.e2e",
    "htr_swin_l.e2e",
    "htr_video_swin_t.e2e_resized",
]


@pytest.fixture
def index():
    return json.loads((GOLDENS / "index.json").read_text())


@pytest.fixture
def open_golden(tmp_path, request):
    """A golden, and its model opened from a file as a user would open it."""

    def open_golden(name, fast=True):
        folder = request.getfixturevalue("shared") / "parity" if name in OUTSIDE else GOLDENS
        golden = dict(np.load(folder / f"{name}.npz"))
        if "frames_of" in golden:
            golden["frames"] = np.load(folder / f"{golden['frames_of']}.npz")["frames"]
        path = tmp_path / "checkpoint.pth"
        torch.save(checkpoint(name.split(".")[0], str(golden["salt"])), path)
        model = rvos.load(path, precision="fp32", fast=fast)
        path.unlink()
        return golden, model

    return open_golden


def assert_close(name, ours, theirs, tolerance):
    ours = ours.cpu().numpy()
    assert ours.shape == theirs.shape, name
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"{name}: {error:.1e}")
    assert error <= tolerance, f"{name} is off by {error:.1e}"


def assert_same_masks(ours, theirs):
    agreement = (np.asarray(ours) == theirs).mean()
    print(f"masks: {agreement:.6f}")
    assert agreement >= 0.9995


def test_fill_rule(index):
    for check in index["fill_checks"]:
        values = fill(check["salt"], check["key"], check["shape"]).flatten()
        assert [values[0], values[-1]] == pytest.approx([check["first"], check["last"]])
        assert values.double().abs().sum() == pytest.approx(check["abs_sum"])


def test_position_code_of_padding_has_the_authors_rounding(index):
    padding = torch.tensor([[[False], [True]]])
    code = position.pixel_positions(padding, 256)[0, 1, 0, 128:]
    assert code.tolist() == pytest.approx(index["padded_position_code"], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "fast"), [*((x, True) for x in MODELS), *((x, False) for x in PLAIN)]
)
def test_model(name, fast, open_golden, index):
    golden, model = open_golden(name, fast)
    network, referrer, text = model.network, model.network.referrer, str(golden["text"])
    assert referrer.text_encoder.tokenize([text])[0].tolist() == golden["token_ids"].tolist()
    parameters = sum(p.numel() for p in network.parameters())
    assert parameters == index["parameters"][name]

    with model.inference():
        frames = torch.from_numpy(golden["frames"]).to(model.device)
        clip = ClipBatch.from_frames([frames], model.config.pad_to)
        features = network.encode(clip)
        output = referrer.score(features.visual, [text])
        last = output.layers[-1]
        mask_features = referrer.mask_features(features.visual, output, slice(None))
        logits = referrer.mask_head(mask_features, last, clip.sizes)

        assert output.query == int(golden["query"])
        assert_close("score_logits", last.score_logits[0], golden["score_logits"], 1e-4)
        assert_close("boxes", last.boxes[0], golden["boxes"], 1e-4)
        assert_close("mask_logits", logits[0], golden["mask_logits"], 1e-4)
        taps = {
            "input": clip.pixels,
            "text_words": output.text.words,
            "text_sentence": output.text.sentence,
            "text_pos": output.text.positions,
            "encoder_last": output.cells,
            "decoder_first": output.layers[0].embeddings,
            "boxes_first": output.layers[0].boxes,
            "decoder_last": last.embeddings,
            "mask_features": mask_features,
        }
        for tap, tensor in taps.items():
            samples = tensor.flatten()[torch.arange(2048) * 1000003 % tensor.numel()]
            assert_close(tap, samples, golden[f"tap_{tap}"], 1e-4)

        if network.memory is not None:
            for prefix, dataset in (("", "ref-youtube-vos"), ("davis_", "ref-davis17")):
                adapted = model.for_dataset(dataset).network
                chosen = adapted.choose_references(output)
                assert chosen == golden[f"{prefix}reference_frames"].tolist()
                drawn = referrer.masks(features.visual, output, chosen)
                theirs = golden["mask_logits"][chosen, int(golden["query"])]
                assert_close(f"{prefix}selective", drawn[0], theirs, 1e-4)
                probability = resize(drawn, clip.pixels.shape[-2:]).sigmoid()
                targets = [t for t in range(len(frames)) if t not in chosen]
                later = adapted.each_frame(features.memory, targets)
                spread = adapted.memory(features.memory[:, chosen], probability, later)
                key = f"{prefix}prop_logits"
                assert_close(key, spread[0, :, ::3, ::3] / 2, golden[key], 3e-3)

    unresized = model.with_settings(short_side=min(golden["frames"].shape[1:3]))
    assert_same_masks(unresized.segment(golden["frames"], text).masks, golden["masks"])


def test_sgmg(open_golden, index):
    golden, model = open_golden("sgmg_video_swin_t")
    network, referrer, text = model.network, model.network.referrer, str(golden["text"])
    parameters = sum(p.numel() for p in network.parameters())
    assert parameters == index["parameters"]["sgmg_video_swin_t"]
    with model.inference():
        frames = torch.from_numpy(golden["frames"]).to(model.device)
        visual = network.encode(ClipBatch.from_frames([frames], model.config.pad_to)).visual
        output = referrer.score(visual, [text])
        logits = referrer.masks(visual, output, slice(None))
    assert output.query == int(golden["query"])
    assert_close("score_logits", output.layers[-1].score_logits[0], golden["score_logits"], 1e-4)
    assert_close("boxes", output.layers[-1].boxes[0], golden["boxes"], 1e-4)
    assert_close("mask_logits", logits[0, :, ::3, ::3], golden["mask_logits"], 1e-4)
    unresized = model.with_settings(short_side=min(golden["frames"].shape[1:3]))
    assert_same_masks(unresized.segment(golden["frames"], text).masks, golden["masks"])


@pytest.mark.parametrize("name", END_TO_END)
def test_frames_and_text_in_masks_out(name, open_golden):
    golden, model = open_golden(name)
    frames = list(model.predict(Video(golden["frames"]), [str(golden["text"])]))
    probabilities = np.stack([frame.probabilities[0] for frame in frames])
    references = [t for t, frame in enumerate(frames) if frame.is_reference[0]]
    scores = torch.tensor([frame.scores[0] for frame in frames]).double().logit()

    assert references == list(golden.get("reference_frames", []))
    assert_close("score_logits", scores, golden["score_logits"][:, int(golden["query"])], 1e-4)
    assert_same_masks(probabilities > 0.5, golden["masks"])
    error = np.abs(probabilities[:, ::3, ::3] - golden["probs"]).max()
    print(f"probs: {error:.1e}")
    assert error <= (0.02 if name.startswith("htr") else 0.002)
