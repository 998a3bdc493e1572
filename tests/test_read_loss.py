"""What the recipes of Ref-Shapes 2 add to the training of HTR's memory."""

from dataclasses import replace
from math import log

import pytest
import torch
from tiny import noise, tiny_network

from rvos import RvosError
from rvos.model.parts.batch import ClipBatch
from rvos.training.augment import Sample
from rvos.training.objective import Objective
from rvos.training.read_loss import cell_loss, propagate_with_read_loss
from rvos.training.recipes import RECIPES
from rvos.training.samples import collate


def square(left):
    mask = torch.zeros(64, 64)
    mask[16:32, left : left + 16] = 1
    return mask


def test_cell_loss_by_hand():
    truth = torch.tensor([[[[1.0, 0.0]]]])
    assert cell_loss(torch.zeros_like(truth), truth) == pytest.approx(5 * log(2) + 1 - 1.1 / 2.1)
    assert cell_loss(60 * truth - 30, truth) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "taught"),
    [
        ("hybrid", {"key", "joint"}),
        ("local", {"key"}),
        ("xmem", {"key"}),
        ("global", {"joint"}),
    ],
)
def test_the_loss_teaches_just_the_reads_that_a_memory_has(name, taught):
    network = tiny_network(memory=name).train()
    memory, clip = network.memory, network.encode(ClipBatch.from_frames([noise(3, 64, 64)])).memory
    masks, truth = square(0)[None, None], torch.stack([square(8), square(16)])[None]
    logits, loss = propagate_with_read_loss(memory, network.config.used, clip, masks, truth)
    assert torch.equal(logits, memory(clip[:, :1], masks, [clip[:, 1:2], clip[:, 2:]]))
    loss.sum().backward()
    moved = [key for key, x in memory.named_parameters() if x.grad is not None and x.grad.any()]
    assert {part for part in ("key", "joint") if part in str(moved)} == taught


def test_keys_that_find_the_object_have_no_loss_and_others_much():
    network = tiny_network(memory="local").train()
    clip = network.encode(ClipBatch.from_frames([noise(2, 64, 64)])).memory
    masks, truth = square(0)[None, None], square(32)[None, None]

    def loss(where):
        cells = torch.nn.functional.avg_pool2d(torch.cat([masks, where], dim=1), 8)
        keyed = replace(clip, key=5 * cells[:, :, None].expand_as(clip.key))
        return propagate_with_read_loss(network.memory, network.config.used, keyed, masks, truth)[1]

    assert loss(truth) < 0.01 and loss(masks) > 5


@pytest.mark.parametrize(
    ("correct", "drawn", "given"),
    [
        (False, (2, 40), (2, 40)),
        (False, (40, 40), (0, 40)),
        (True, (2, 40), (2, 0)),
        (True, (40, 40), (0, 0)),
    ],
)
def test_which_references_the_truth_replaces(correct, drawn, given):
    network, seen = tiny_network(memory="hybrid"), []
    network.memory.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1]))
    truth = square(0).bool().expand(1, 5, 64, 64)
    batch = collate([Sample("a", noise(5, 64, 64), ["the red circle"], truth)], torch.device("cpu"))
    masks = torch.stack([square(left) for left in (*drawn, 0, 0, 0)])[None]
    objective = Objective(network, RECIPES["htr-book"].replace(correct_references=correct))
    objective.propagate(network.encode(batch.clips).memory, batch, masks, -torch.arange(5)[None], 0)
    assert torch.equal(seen[0][0], torch.stack([square(left) for left in given]))


def test_a_model_without_those_reads_refuses_the_loss():
    with pytest.raises(RvosError, match="read_weight has no effect"):
        RECIPES["tce-book"].replace(read_weight=1.0)
