"""The models that ``rvos.load`` knows by name."""

from dataclasses import dataclass, replace
from pathlib import Path

DEFAULT = "htr-open"
WEIGHTS = Path(__file__).parents[1] / "assets" / "weights"
BOOK_WEIGHTS = {path.stem: path for path in sorted(WEIGHTS.glob("*-book.safetensors"))}
BOOK_WEIGHTS |= {  # Those that were trained on Ref-Shapes 2.
    f"{path.stem}-2": path for path in sorted(WEIGHTS.parent.glob("ref-shapes-2/weights/*-book.*"))
}
OPEN_TERMS = (
    "Its memory was trained on DAVIS, and is for non-commercial use (CC BY-NC 4.0); "
    "trained_memory=false does without it."
)
OPEN_NOTE = (
    "htr-open is HTR's paradigm on hub models (OWL-ViT, SigLIP, SAM 2.1, DINOv2), "
    "not the paper's trained model; that is htr-swin-l."
)


@dataclass(frozen=True)
class Released:
    """A file that the authors published on Google Drive, with the score that they report."""

    drive_id: str
    training: str
    quoted: str = ""
    licence: str = "Apache-2.0"

    @property
    def link(self) -> str:
        return f"https://drive.google.com/file/d/{self.drive_id}/view"


def _youtube(
    drive_id: str, score: float, training: str = "RefCOCO, then Ref-YouTube-VOS"
) -> Released:
    return Released(drive_id, training, f"{score} J&F")


def _joint(drive_id: str, score: float) -> Released:
    return _youtube(drive_id, score, "RefCOCO with Ref-YouTube-VOS")


def _a2d(drive_id: str, score: float, training: str = "RefCOCO, then A2D-Sentences") -> Released:
    return Released(drive_id, training, f"{score} mAP")


def _refcoco(drive_id: str) -> Released:
    return Released(drive_id, "RefCOCO only")


def _non_commercial(drive_id: str, score: float) -> Released:
    return replace(_youtube(drive_id, score), licence="CC BY-NC 4.0")


RELEASED = {
    "htr-swin-l": _non_commercial("1dfUuU67NyHV302KfPYMw286nk5VebjG7", 67.1),
    "sgmg-video-swin-t": _non_commercial("1SiHl7oYqBabaN28nsrNOJeiZrJyhRixl", 62.0),
    "sgmg-video-swin-b": _non_commercial("1sZngZ_7JlgZWX2bEQ7Xw36_VbBOlLJU8", 65.7),
    "referformer-r50": _youtube("1TBykzTRiOEbpM2YEYnDICyqjwkvlD2cR", 55.6),
    "referformer-r101": _youtube("1QJU8HC8xk_3gMcj-Yi4vkUHaeHeP8n82", 57.3),
    "referformer-swin-t": _youtube("1AOHK6Qp8T0rUzgHT9twvWn4oGLS5MnuS", 58.7),
    "referformer-swin-l": _youtube("103N96BbQnT9P57aGx7TCsZVyGr3ejFdl", 62.4),
    "referformer-video-swin-t": _youtube("1vkG8nyUue9XOnScUMKo__khhxvuJP9R6", 59.4),
    "referformer-video-swin-s": _youtube("1R0C5hYck6OwKko9tXOpIQ02SuE4mb1xj", 60.1),
    "referformer-video-swin-b": _youtube("1_dS8hyZJFdijvsDVmoVcHjWhRE6sAXvS", 62.9),
    "referformer-video-swin-t-scratch": _youtube(
        "14X_YysCXv13LzLoWy9ViIn623KQ-ol51", 56.0, "Ref-YouTube-VOS only"
    ),
    "referformer-r50-joint": _joint("1GAzI9zLEQKxp5KQHu1FOuqlw5PwAhMey", 58.7),
    "referformer-r101-joint": _joint("1R4PThhYGqaanm3h46gygQ6strHVJBpn5", 59.3),
    "referformer-swin-l-joint": _joint("1_nGi5JjlRcOUI8kXXduOE5iv0apnSXgR", 64.2),
    "referformer-video-swin-t-joint": _joint("1gPVVdAuX_0-H2McPPJYX6HldGQtekD8b", 62.6),
    "referformer-video-swin-s-joint": _joint("1zm9URDfL19xi5LN9vCM2c58-W-A5RCz_", 63.3),
    "referformer-video-swin-b-joint": _joint("183AJLTtzwL15r-hhG9hUFrK5tfq37BH1", 64.9),
    "referformer-video-swin-t-a2d": _a2d("1b56oyvJZTY70ztCgDhD5vBG7fZohqzYE", 52.8),
    "referformer-video-swin-s-a2d": _a2d("1edp5ZjCr4OG-8E9Co2_UgknoKMWUCB5y", 53.9),
    "referformer-video-swin-b-a2d": _a2d("11UdnixY1ZQLpFqEq3_mdM4ELXGhrG7YD", 55.0),
    "referformer-video-swin-t-a2d-scratch": _a2d(
        "1lK3Hulc8K6croRTrzJmz8QMhndQYDzsf", 48.6, "A2D-Sentences only, 6 frames"
    ),
    "referformer-r50-refcoco": _refcoco("1zFBTmWhHQn_QxN84hpT-fA0C5TzZUAZK"),
    "referformer-r101-refcoco": _refcoco("1FKIdXM9UEHSn93Xhbqi2hYBktDRMBsLr"),
    "referformer-swin-t-refcoco": _refcoco("1TcGsseTVftkpdw_glFOwG-Zvg3NMEPuw"),
    "referformer-swin-l-refcoco": _refcoco("1pM7mBgvHtI_XNbfkX5eKT4jsUaLL3Qa4"),
    "referformer-video-swin-t-refcoco": _refcoco("1qaEuOocLOZoj89unhZP3oN708ofmqopS"),
    "referformer-video-swin-s-refcoco": _refcoco("1SHzlzxE-KQeoGoYucdnPZtw_uz2ymgxn"),
    "referformer-video-swin-b-refcoco": _refcoco("1gbyknvuOiKpxK1kljxFnt1k5Jxp3R1jv"),
}


def authors_window(name: object) -> int:
    """The frames round an annotated one with which the authors score a model on A2D and JHMDB."""
    return 6 if name == "referformer-video-swin-t-a2d-scratch" else 5
