"""Keeping sentences apart: two that describe different objects should not get the same track."""

from collections.abc import Callable, Sequence
from itertools import permutations

from torch import Tensor

from rvos.model.open_tracks import SAME_BOX, BoxTrack, overlaps

REGRET = 1.0  # the worth, in logits a frame, that a sentence gives up at most to leave a track


def coincide(first: BoxTrack, second: BoxTrack) -> bool:
    """Whether two tracks hold the same object in most frames."""
    iou, _ = overlaps(first.boxes[:, None], second.boxes[:, None])
    return bool((iou > SAME_BOX).float().mean() > 0.5)


def keep_apart(
    followers: Sequence[Callable[[list[Tensor]], BoxTrack]], differ: Callable[[int, int], bool]
) -> list[BoxTrack]:
    """A track for each sentence, whose follower finds its best one outside some K×4 boxes.

    Of the sentences that differ and yet coincide, the one that loses least takes its next best
    track, and so on. One with no good alternative stays, as two phrases may name one thing.
    """
    taken: list[list[Tensor]] = [[] for _ in followers]
    tracks = [follow([]) for follow in followers]
    floors = [track.worth - REGRET for track in tracks]
    pairs = [pair for pair in permutations(range(len(tracks)), 2) if differ(*pair)]
    moves: dict[tuple[int, int], BoxTrack] = {}
    changed = set(range(len(tracks)))
    while True:
        for own, other in filter(changed.intersection, pairs):  # The other moves still stand.
            moves.pop((own, other), None)
            if coincide(tracks[own], tracks[other]):
                moves[own, other] = followers[own]([*taken[own], tracks[other].boxes])
        possible = [pair for pair in sorted(moves) if moves[pair].worth > floors[pair[0]]]
        if not possible:
            return tracks
        own, other = min(possible, key=lambda pair: tracks[pair[0]].worth - moves[pair].worth)
        taken[own].append(tracks[other].boxes)
        tracks[own], changed = moves[own, other], {own}
