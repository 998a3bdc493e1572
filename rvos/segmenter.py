"""From a video and sentences to masks: cutting into clips, resizing, and running the network."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, overload

import numpy as np
import torch
from PIL import Image

import rvos
from rvos.config import Config
from rvos.corrections import Corrections, add_reference, check_corrections, correction_mask
from rvos.errors import RvosError
from rvos.hardware import inference
from rvos.model.carry import Past
from rvos.model.clip import Clip, resize
from rvos.model.network import Network, Track, unpad
from rvos.progress import progress_bar
from rvos.result import Masks, Result
from rvos.sentences import check_sentence, clean_sentence
from rvos.video import Source, Video

INFERENCE_SETTINGS = (
    *("memory", "ratio", "rounding", "agreement", "memory_stride", "top_k", "carry"),
    *("short_side", "max_side", "pad_to", "enlarge", "clip_length", "clean_text", "merge"),
)


@dataclass(frozen=True)
class Prediction:
    """One frame, for S sentences."""

    probabilities: np.ndarray  # S×H×W at the video's own size; the mask is > 0.5
    scores: np.ndarray  # S
    is_reference: np.ndarray  # S


@dataclass(frozen=True)
class FramePrediction(Prediction):
    """A prediction that also holds every query's answer, for mean average precision."""

    candidates: np.ndarray  # S×Q×H×W bool
    candidate_scores: np.ndarray  # S×Q


def working_size(height: int, width: int, short_side: int, max_side: int = 0) -> tuple[int, int]:
    """The size at which the network sees a frame. Past 4:1 the long side stops growing."""
    short, long = sorted((height, width))
    if max_side:
        short_side = min(short_side, max(32, round(max_side * short / long)))
    if long <= 4 * short:
        short, long = short_side, short_side * long // short
    else:
        short, long = max(32, 4 * short_side * short // long), 4 * short_side
    return (short, long) if height <= width else (long, short)


@dataclass(frozen=True, eq=False, repr=False)
class Segmenter:
    """A model, ready to segment. ``rvos.load`` makes one."""

    name: str
    network: Network
    config: Config  # the network's own, or that with other inference settings
    device: torch.device
    precision: str
    dataset_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return (
            f"Segmenter({self.name!r}, device={str(self.device)!r}, precision={self.precision!r})"
        )

    @overload
    def segment(
        self,
        video: Source | Video,
        text: str,
        *,
        corrections: Corrections = ...,
        progress: bool = ...,
    ) -> Result: ...
    @overload
    def segment(
        self, video: Source | Video, text: list[str], *, progress: bool = ...
    ) -> list[Result]: ...
    def segment(
        self,
        video: Source | Video,
        text: Any,
        *,
        corrections: Corrections | None = None,
        progress: bool = True,
    ) -> Result | list[Result]:
        """Find the object that ``text`` describes in every frame.

        ``video`` is a video file, an image, a folder of frames or a T×H×W×3 uint8 array.
        A list of sentences gives a list of results, and shares the visual work among them.
        ``corrections`` point at the right object in some frames: ``{12: (x, y)}`` is a click,
        and a box ``(x0, y0, x1, y1)`` or an H×W mask serves too.
        """
        several = isinstance(text, list | tuple)
        sentences = [check_sentence(sentence) for sentence in (text if several else [text])]
        if not sentences:
            raise RvosError("the list of sentences is empty; give at least one")
        video = video if isinstance(video, Video) else Video(video)
        corrected = {} if corrections is None else check_corrections(corrections, video)
        if corrected and len(sentences) > 1:
            raise RvosError("corrections belong to one object; give one sentence with them")
        past, drawn = self.correct(video, corrected)

        masks = [Masks(video.size) for _ in sentences]
        scores, is_reference = [], []
        for t, frame in enumerate(self.predict(video, sentences, progress, past)):
            if t in drawn:
                frame = Prediction(drawn[t][None], np.ones_like(frame.scores), np.ones(1, bool))
            for object_masks, probability in zip(masks, frame.probabilities, strict=True):
                object_masks.append(probability > 0.5)
            scores.append(frame.scores)
            is_reference.append(frame.is_reference)
        references = [np.flatnonzero(flags).tolist() for flags in np.transpose(is_reference)]
        columns = zip(sentences, masks, np.transpose(scores), references, strict=True)
        results = [Result(video, *column) for column in columns]
        return results if several else results[0]

    def predict(
        self,
        video: Video,
        sentences: Sequence[str],
        progress: bool = False,
        past: Past | None = None,
    ) -> Iterator[Prediction]:
        """Stream each frame's probabilities. One clip is worked on while the next is read."""
        frames, length, sentences = iter(video), self.config.clip_length, self.as_read(sentences)
        pasts: dict[str, Past | None] = dict.fromkeys(sentences, past)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self.read, frames, length)
            for start in range(0, len(video), length):
                end = min(start + length, len(video))
                with progress_bar(f"frames {start + 1}-{end} of {len(video)}", progress):
                    pixels, ahead = ahead.result(), reader.submit(self.read, frames, length)
                    tracks = self.track(pixels, pasts)
                pasts = {sentence: track.past for sentence, track in tracks.items()}
                yield from self.enlarge([tracks[sentence] for sentence in sentences], video.size)
                del tracks

    def correct(
        self, video: Video, corrections: dict[int, np.ndarray]
    ) -> tuple[Past | None, dict[int, np.ndarray]]:
        """The corrected frames as a past that precedes the whole video, and their masks."""
        if not corrections:
            return None, {}
        if self.config.memory in ("none", "sam2"):
            raise RvosError(
                "a correction spreads only through HTR's hybrid memory; use a model with one"
            )
        past, masks = None, {}
        with inference(self.device, self.precision):
            for t, frame in enumerate(islice(video, max(corrections) + 1)):
                if t in corrections:
                    clip = self.prepare(iter([frame]), 1)
                    mask = correction_mask(self.network, clip, corrections[t], video.size)
                    past = add_reference(self.network, clip, mask, past)
                    masks[t] = mask.cpu().numpy()
        return past, masks

    def predict_frame(self, video: Video, sentences: Sequence[str], index: int) -> FramePrediction:
        """One frame of a short window, as A2D- and JHMDB-Sentences are scored."""
        candidates, scores = [], []
        with inference(self.device, self.precision):
            clip = self.prepare(iter(video), len(video))
            features = self.network.encode(clip, slice(index, index + 1), memory=False)
            for sentence in self.as_read(sentences):
                referrer = self.network.referrer
                logits, score_logits = referrer.candidates(features.visual, sentence)
                logits = unpad(logits, clip, self.config)
                candidates.append(resize(logits, video.size, self.config.enlarge).sigmoid())
                scores.append(score_logits.sigmoid())
        probabilities, ranks = (torch.stack(x).cpu().numpy() for x in (candidates, scores))
        best = np.arange(len(ranks)), ranks.argmax(1)
        no_references = np.zeros(len(ranks), bool)
        return FramePrediction(
            probabilities[best], ranks[best], no_references, probabilities > 0.5, ranks
        )

    def read(self, frames: Iterator[np.ndarray], count: int) -> list[np.ndarray]:
        """The next frames, resized with Pillow's antialiased filter as the authors do."""
        resized, sides = [], (self.config.short_side, self.config.max_side)
        for frame in islice(frames, count):
            height, width = working_size(frame.shape[0], frame.shape[1], *sides)
            image = Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR)
            resized.append(np.asarray(image))
        return resized

    def prepare(self, frames: Iterator[np.ndarray], count: int) -> Clip:
        """The next frames as the network takes them."""
        return self.as_clip(self.read(frames, count))

    def as_clip(self, resized: list[np.ndarray]) -> Clip:
        pixels = torch.from_numpy(np.stack(resized)).to(self.device)
        return Clip.from_frames([pixels], self.config.pad_to)

    def as_read(self, sentences: Sequence[str]) -> list[str]:
        return [clean_sentence(s) if self.config.clean_text else s for s in sentences]

    def track(self, resized: list[np.ndarray], pasts: dict[str, Past | None]) -> dict[str, Track]:
        """Encode a clip once, and follow each distinct sentence through it."""
        network, config = self.network, self.config
        with inference(self.device, self.precision):
            features = network.encode(self.as_clip(resized), memory=config.memory != "none")
            if config.referrer == "detector":
                network.referrer.follow_together(features.visual, list(pasts))
            return {
                sentence: network.track(features, sentence, config, past)
                for sentence, past in pasts.items()
            }

    def enlarge(self, tracks: list[Track], size: tuple[int, int]) -> Iterator[Prediction]:
        """A clip's frames at the video's size, one at a time, as that may be large."""
        scores = torch.stack([track.scores for track in tracks], dim=1).cpu().numpy()
        for t, frame_scores in enumerate(scores):
            logits = torch.stack([track.logits[t] for track in tracks])
            yield Prediction(
                resize(logits, size, self.config.enlarge).sigmoid_().cpu().numpy(),
                frame_scores,
                is_reference=np.array([t in track.references for track in tracks]),
            )

    def with_settings(self, **settings: Any) -> "Segmenter":
        """The same weights under other inference settings, such as ``ratio=0.5``."""
        config = self.config.replace(**settings)
        for name in settings:
            if name not in INFERENCE_SETTINGS and settings[name] != getattr(self.config, name):
                raise RvosError(f"the weights fix {name}; set {', '.join(INFERENCE_SETTINGS)}")
        trained = self.network.config.memory
        if config.memory not in ("none", trained):
            if "sam2" in (config.memory, trained):
                raise RvosError(f"memory={config.memory} needs other layers; set it on loading")
            if self.network.memory is None:
                raise RvosError(f"{self.name} has no memory to switch on; use an HTR model")
            if "xmem" in (config.memory, trained):
                raise RvosError(f"{self.name} has no {config.memory} memory; set {trained} or none")
        remaining = {
            dataset: {name: value for name, value in defaults.items() if name not in settings}
            for dataset, defaults in self.dataset_settings.items()
        }
        return replace(self, config=config, dataset_settings=remaining)

    def for_dataset(self, dataset: str) -> "Segmenter":
        """The model as its authors run it on a data set, apart from what the user has set."""
        return self.with_settings(**self.dataset_settings.get(dataset, {}))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the masks: the code's version, settings and weights."""
        digest = hashlib.sha256(f"{rvos.__version__} {self.precision} {self.config}".encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()
