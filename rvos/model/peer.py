"""The peer of ``htr-open``: SAM 2 tracks the detector's boxes, through transformers' video model.

SAM 2 encodes every frame at 1024×1024, and attends to seven or eight frames for each object.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from rvos.config import Config
from rvos.model.agreement import agreeing
from rvos.model.carry import Past
from rvos.model.clip import Clip, resize
from rvos.model.hub import pretrained
from rvos.model.memory import choose_references
from rvos.model.network import Features, Network, Track
from rvos.progress import stage

NEAREST = 2  # references that a frame attends to, beside the six frames before it


@dataclass(frozen=True)
class Sam2Features(Features):
    session: Sam2VideoInferenceSession  # It keeps each frame's features for all the sentences.


class Sam2Network(Network):
    """The referrer of ``htr-open``, with SAM 2's tracker in place of the hybrid memory."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.tracker = pretrained(Sam2VideoModel, config.mask_model)
        self.tracker.config.max_cond_frame_num = NEAREST
        self.positions: Any = None
        self.tracker.vision_encoder.register_forward_hook(self.share_positions)

    def share_positions(self, encoder: Any, inputs: Any, output: Any) -> None:
        """Every frame has the same position encodings. A session would keep 84 MB for each."""
        self.positions = output.fpn_position_encoding = (
            self.positions or output.fpn_position_encoding
        )

    def encode(self, clip: Clip, frames: slice = slice(None), memory: bool = True) -> Features:
        """The plain detector does without DINOv2, so its references cannot check each other."""
        features = super().encode(clip, frames, memory and self.config.follow)
        if not memory:
            return features
        pixels, side = clip.unpad(features.clip.pixels[0]), self.referrer.mask_side
        session = Sam2VideoInferenceSession(
            resize(pixels, (side, side)),
            inference_device=pixels.device,
            inference_state_device=pixels.device,
            video_storage_device=pixels.device,
            dtype=pixels.dtype,
            max_vision_features_cache_size=len(pixels),
        )
        return Sam2Features(features.clip, features.visual, features.memory, session)

    def track(
        self, features: Features, sentence: str, config: Config, past: Past | None = None
    ) -> Track:
        """As ``Network.track``, but each clip starts afresh."""
        referral = self.referrer.score(features.visual, [sentence])
        scores, scored = referral.score_logits[0].sigmoid(), referral.scored_frames
        best = choose_references(referral.score_logits[0, scored], config.ratio, config.rounding)
        references = [scored[index] for index in best]
        if not (references and isinstance(features, Sam2Features)):
            return super().track(features, sentence, config)
        if features.memory and config.agreement:
            masks = self.referrer.masks(features.visual, referral, references)[0]
            references = agreeing(features.memory, references, masks, scores, config.agreement)
        boxes = {t: referral.boxes[t] for t in references}
        logits, clip = self.propagate(features.session, boxes), features.clip
        return Track(resize(logits, clip.unpad(clip.pixels).shape[-2:]), scores, references)

    def propagate(self, session: Sam2VideoInferenceSession, boxes: dict[int, Tensor]) -> Tensor:
        """T×h×w logits, tracked forwards and then backwards from the first frame with a box."""
        session.reset_tracking_data()
        index, logits = session.obj_id_to_idx(1), {}
        for t, box in boxes.items():
            corners = self.referrer.mask_side * box.view(1, 1, 2, 2)
            labels = torch.tensor([[[2, 3]]])  # top left and bottom right
            session.add_point_inputs(index, t, {"point_coords": corners, "point_labels": labels})
            session.obj_with_new_inputs = [1]
            self.tracker(session, t)
        first, length = min(boxes), session.num_frames or 0
        for t in stage("SAM 2", [*range(first, length), *reversed(range(first))]):
            logits[t] = self.tracker(session, t, reverse=t < first).pred_masks[0].float()
        return torch.cat([logits[t] for t in range(length)])
