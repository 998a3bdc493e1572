"""The training loop, on one CPU or GPU or on several under ``torchrun``."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState, is_initialized
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

from rvos.errors import RvosError
from rvos.hardware import PRECISIONS, choose_device, choose_precision
from rvos.model.network import Network
from rvos.training.augment import Sample
from rvos.training.objective import Objective
from rvos.training.optimiser import build_optimisers, set_training_mode
from rvos.training.recipe import Recipe
from rvos.training.recipes import find_recipe
from rvos.training.run_folder import RunFolder
from rvos.training.samples import Batch, Samples, collate, open_videos
from rvos.training.start import check_init, initial_network


def train(
    recipe: Recipe | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    device: str | None = None,
    precision: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Train a recipe into the folder ``out``, which ``rvos.load`` then opens.

    Other keywords change the recipe or its model, as in ``steps=100, iqt=True``.
    """
    recipe = find_recipe(recipe).replace(**settings)
    run = RunFolder(Path(out).expanduser())
    if resume and run.checkpoint.exists():
        recipe = recipe.following(run.recipe().model)
    run.check(recipe, resume)
    trainer = Trainer(recipe, device, precision, run.restore())
    recipe = trainer.recipe
    if trainer.step > recipe.steps:
        raise RvosError(f"{run.path} is already at step {trainer.step}; ask for more steps")

    leader = trainer.accelerator.is_main_process
    trainer.accelerator.wait_for_everyone()  # All have checked the folder before it changes.
    if leader:
        run.begin(recipe, trainer.precision, trainer.step)
    hidden = not (progress and leader)
    with tqdm(initial=trainer.step, total=recipe.steps, unit="step", disable=hidden) as bar:
        for metrics in trainer.steps():
            bar.set_postfix_str(f"loss {metrics['loss']:.3f}", refresh=False)
            bar.update()
            if leader:
                run.record(metrics)
                if trainer.step % recipe.save_every == 0 and trainer.step < recipe.steps:
                    run.save(trainer.state_dict(), trainer.network)
    if leader:
        run.save(trainer.state_dict(), trainer.network)
    trainer.accelerator.wait_for_everyone()
    return run.path


class Trainer:
    """A network, its optimisers and a step count. Nothing else carries over between steps."""

    def __init__(
        self,
        recipe: Recipe,
        device: str | None,
        precision: str | None,
        checkpoint: dict[str, Any] | None = None,
    ) -> None:
        chosen = choose_device(device)
        if chosen.index is not None:
            torch.cuda.set_device(chosen)
        self.precision, self.step = choose_precision(precision, chosen), 0
        # An ablation may leave a layer unused. Precision is handled here, because accelerate
        # fixes it once for a whole process, and a notebook may train several models.
        sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
        if is_initialized() and AcceleratorState().device.type != chosen.type:
            raise RvosError(f"this process has trained on another device; restart it for {chosen}")
        self.accelerator = Accelerator(cpu=chosen.type == "cpu", kwargs_handlers=[sharing])
        self.scaler = torch.amp.GradScaler(chosen.type, enabled=self.precision == "fp16")
        self.passes = self.accelerator.num_processes * recipe.accumulation
        if recipe.batch % self.passes:
            raise RvosError(f"batch must be a multiple of processes × accumulation ({self.passes})")

        if not checkpoint:
            check_init(recipe.init)
        self.samples = Samples(open_videos(recipe), recipe)
        self.samples[0]  # Missing frames or masks show now, before any weights are downloaded.
        network = Network(recipe.model) if checkpoint else initial_network(recipe)
        self.network = network.to(self.accelerator.device)
        steps = recipe.steps or math.ceil(recipe.epochs * self.samples.epoch_length / recipe.batch)
        self.recipe = recipe = recipe.replace(model=network.config, steps=steps)
        self.optimisers = build_optimisers(self.network, recipe)
        self.objective = self.accelerator.prepare(Objective(self.network, recipe))
        set_training_mode(self.network, recipe)
        if checkpoint:
            self.load_state_dict(checkpoint)

    def steps(self) -> Iterator[dict[str, float]]:
        """Train to the end, yielding each step's metrics."""
        recipe, share = self.recipe, self.recipe.batch // self.accelerator.num_processes
        first = self.step * recipe.batch + self.accelerator.process_index * share
        starts = range(first, recipe.steps * recipe.batch, recipe.batch)
        loader: DataLoader[Sample] = DataLoader(
            self.samples,
            batch_sampler=[range(start, start + share) for start in starts],  # type: ignore[misc]
            collate_fn=list,
            num_workers=recipe.workers,
        )
        clock = time.perf_counter()
        for samples in loader:
            if isinstance(samples[0], RvosError):
                raise samples[0]
            terms = self.accumulate_gradients(samples)
            norm = self.update()
            self.step += 1
            seconds, clock = time.perf_counter() - clock, time.perf_counter()
            loss = sum(terms.values())
            yield {"step": self.step, "loss": loss, **terms, "gradient": norm, "seconds": seconds}

    def accumulate_gradients(self, samples: list[Sample]) -> dict[str, float]:
        """Backpropagate this process's share of a step. Returns the whole step's loss terms."""
        accelerator, recipe, device = self.accelerator, self.recipe, self.accelerator.device
        size = recipe.batch // self.passes
        batches = [collate(samples[i : i + size], device) for i in range(0, len(samples), size)]
        shown = torch.stack([batch.targets.visible.sum() for batch in batches]).sum()
        frames = accelerator.reduce(shown.float(), "mean").clamp(min=1e-3)

        dtype, reduced = PRECISIONS[self.precision], self.precision != "fp32"
        totals: Counter[str] = Counter()
        for index, batch in enumerate(batches):
            place = self.step * self.passes + accelerator.process_index * len(batches) + index
            torch.manual_seed(np.random.SeedSequence([recipe.seed, place]).generate_state(1)[0])
            last = index == len(batches) - 1
            with nullcontext() if last else accelerator.no_sync(self.objective):
                # Older PyTorch would cache the weights that matching casts, without their gradient.
                with torch.autocast(device.type, dtype, reduced, cache_enabled=False):
                    terms = self.objective(batch, self.step / recipe.steps)
                self.check_finite(terms, batch)
                sums = torch.stack(list(terms.values())).sum(1) / frames
                self.scaler.scale(sums.sum()).backward()
            totals.update(
                dict(zip(terms, accelerator.reduce(sums.detach(), "mean").tolist(), strict=True))
            )
        return dict(totals)

    def check_finite(self, terms: dict[str, torch.Tensor], batch: Batch) -> None:
        for term, sample in (~torch.stack(list(terms.values())).isfinite()).nonzero().tolist():
            raise RvosError(
                f"the {list(terms)[term]} loss is not finite at step {self.step + 1}, on "
                f"{batch.names[sample]}; check that sample, or lower the rate"
            )

    def update(self) -> float:
        """Clip the gradient and step. Returns its norm before clipping."""
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip_norm)
        if not norm.isfinite() and not self.scaler.is_enabled():  # The scaler skips such a step.
            raise RvosError(f"the gradient is not finite at step {self.step + 1}; lower the rate")
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * self.recipe.rate_factor(self.step)
            if norm.isfinite():
                optimiser.step()
            optimiser.zero_grad()
        self.scaler.update()
        return norm.item()

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "network": self.network.ours.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.network.ours.load_state_dict(state["network"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
