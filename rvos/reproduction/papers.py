"""What the two papers say in each table: their numbers, and their claims in our words."""

from dataclasses import dataclass

from rvos.reproduction.tables import (
    BY_LENGTH,
    BY_SCENARIO,
    CELL_4,
    CELL_16,
    FTF,
    GLOBAL,
    HTR,
    HTR_3,
    HTR_10,
    IQT,
    LOCAL,
    MCS,
    RATIOS,
    REFERFORMER,
    S_HTR,
    SGMG,
    TCE,
    TCE_3,
    TCE_4,
    TWO_STAGE,
    X_HTR,
    Pair,
)


@dataclass(frozen=True)
class Quoted:
    """Numbers copied from a paper. Each row is their text, with spaces between the columns."""

    setting: str
    columns: tuple[str, ...]
    rows: dict[str, str]


@dataclass(frozen=True)
class Claim:
    """That a pair's difference has a sign; with ``versus``, that it differs between groups."""

    source: str
    statement: str
    pair: Pair
    measure: str = "J&F"
    group: str = "all"
    versus: str | None = None
    direction: int = +1


_JF = ("J&F", "J", "F")
_VIDEO_SWIN, _RESNET = "Ref-YouTube-VOS, VideoSwin-T, pre-trained", "Ref-YouTube-VOS, ResNet-50"
QUOTED = {
    "htr-1": Quoted(
        _VIDEO_SWIN,
        _JF + MCS,
        {"ReferFormer": "59.4 58.0 60.9 50.5 40.8 5.9", "HTR": "64.2 62.7 65.7 63.3 53.8 10.9"},
    ),
    "htr-sgmg": Quoted(
        "Ref-YouTube-VOS, VideoSwin-T, not pre-trained",
        _JF + MCS,
        {"SgMg": "58.9 57.7 60.0 50.7 39.0 7.3", "S-HTR": "61.5 60.0 63.0 62.2 50.5 8.5"},
    ),
    "htr-5": Quoted(
        "Ref-YouTube-VOS, Swin-L",
        ("J&F", "frames a second"),
        {
            "ReferFormer": "62.4 -",
            "ReferFormer + CFBI": "63.3 7",
            "ReferFormer + STCN": "63.6 69",
            "ReferFormer + XMem": "64.4 61",
            "X-HTR": "65.0 168",
            "HTR": "67.1 181",
        },
    ),
    "htr-6": Quoted(
        _VIDEO_SWIN,
        ("J&F", "MCS@0.1", "MCS@0.5"),
        {
            "w/o memory": "59.4 50.5 40.8",
            "w/ Local": "62.5 60.8 50.7",
            "w/ Global": "62.9 63.3 53.0",
            "w/ Hybrid": "64.2 63.3 53.8",
        },
    ),
    "htr-7": Quoted(
        _VIDEO_SWIN,
        _JF,
        {
            "1%": "63.5 62.0 64.9",
            "25%": "64.2 62.7 65.7",
            "50%": "63.9 62.5 65.3",
            "75%": "63.2 61.7 64.6",
        },
    ),
    "htr-8": Quoted(
        _VIDEO_SWIN, _JF, {"8": "63.4 62.1 64.8", "16": "64.2 62.7 65.7", "32": "63.3 61.8 64.8"}
    ),
    "htr-9": Quoted(
        _VIDEO_SWIN,
        ("MCS@0.5", *_JF),
        {"3": "51.0 62.0 60.6 63.4", "5": "53.8 64.2 62.7 65.7", "10": "54.6 64.9 63.4 66.4"},
    ),
    "htr-10": Quoted(
        "J&F on Ref-DAVIS17",
        tuple(BY_LENGTH),
        {"ReferFormer": "59.8 59.4 61.5", "HTR": "66.9 63.1 67.0"},
    ),
    "tce-1": Quoted(_RESNET, _JF, {"ReferFormer": "55.6 54.8 56.5", "TCE-RVOS": "59.6 58.3 60.8"}),
    "tce-4": Quoted(
        _RESNET,
        _JF,
        {
            "ReferFormer": "55.6 54.8 56.5",
            "+FTF Encoder": "56.3 54.9 57.6",
            "+IQT Decoder": "58.1 57.1 59.0",
            "TCE-RVOS": "59.6 58.3 60.8",
        },
    ),
    "tce-5": Quoted(
        f"J&F on {_RESNET}",
        tuple(BY_SCENARIO),
        {
            "Samples": "325 453 56 688 156 402 432 541 293 718 111 203 275 356",
            "ReferFormer": "63.3 52.9 33.2 60.0 34.9 63.7 48.2 61.9 44.1 59.3 31.9 51.9 62.8 52.2",
            "+FTF Encoder": "63.7 53.5 35.8 59.7 40.2 65.0 48.1 63.6 42.8 59.3 36.8 51.6 64.1 52.9",
            "+IQT Decoder": "64.6 55.9 37.9 61.5 41.8 66.0 50.7 64.6 45.9 61.6 35.3 56.8 63.3 54.7",
            "TCE-RVOS": "65.9 57.4 40.1 62.6 45.3 66.1 53.4 65.5 48.6 62.6 40.5 56.7 67.0 55.5",
        },
    ),
    "tce-6": Quoted(
        _RESNET, _JF, {"T=3": "57.7 56.5 58.9", "T=4": "58.7 57.3 60.0", "T=5": "59.6 58.3 60.8"}
    ),
}

_HTR_GAIN, _TCE_GAIN = Pair(HTR, REFERFORMER), Pair(TCE, REFERFORMER)
CLAIMS = {
    "htr-1": [
        Claim("HTR §IV-C1", "HTR beats ReferFormer", _HTR_GAIN),
        *(Claim("HTR §IV-C3", f"HTR is more consistent at {mcs}", _HTR_GAIN, mcs) for mcs in MCS),
    ],
    "htr-sgmg": [
        Claim("HTR §IV-C1", "S-HTR beats SgMg", Pair(S_HTR, SGMG)),
        Claim("HTR Table I", "S-HTR is more consistent at MCS@0.1", Pair(S_HTR, SGMG), "MCS@0.1"),
    ],
    "htr-5": [
        Claim("HTR §IV-G1", "HTR beats a separate tracker", Pair(HTR, TWO_STAGE)),
        Claim("HTR §IV-G1", "HTR beats X-HTR", Pair(HTR, X_HTR)),
    ],
    "htr-6": [
        Claim("HTR §IV-G2", "Local memory beats none", Pair(LOCAL, REFERFORMER)),
        Claim("HTR §IV-G2", "Global tokens beat no memory", Pair(GLOBAL, REFERFORMER)),
        Claim("HTR §IV-G2", "Global tokens beat local memory", Pair(GLOBAL, LOCAL)),
        Claim("HTR §IV-G2", "Hybrid memory beats local memory", Pair(HTR, LOCAL)),
        Claim("HTR §IV-G2", "Hybrid memory beats global tokens", Pair(HTR, GLOBAL)),
    ],
    "htr-7": [
        Claim("HTR §IV-G3", f"Memorising 25% beats {other.ratio:.0%}", Pair(HTR, other))
        for other in RATIOS
    ],
    "htr-8": [
        Claim("HTR §IV-G4", "The usual stride beats half of it", Pair(HTR, CELL_4)),
        Claim("HTR §IV-G4", "The usual stride beats twice it", Pair(HTR, CELL_16)),
    ],
    "htr-9": [
        Claim("HTR Table IX", "Training HTR on 5 frames beats 3", Pair(HTR, HTR_3)),
        Claim("HTR Table IX", "Training HTR on 10 frames beats 5", Pair(HTR_10, HTR)),
    ],
    "htr-10": [
        Claim("HTR §IV-G6", f"HTR beats ReferFormer on {length}", _HTR_GAIN, group=length)
        for length in BY_LENGTH
    ],
    "tce-1": [Claim("TCE-RVOS Table 1", "TCE-RVOS beats ReferFormer", _TCE_GAIN)],
    "tce-4": [
        Claim("TCE-RVOS Table 4", "FTF helps", Pair(FTF, REFERFORMER)),
        Claim("TCE-RVOS Table 4", "IQT helps", Pair(IQT, REFERFORMER)),
        Claim("TCE-RVOS Table 4", "FTF raises F more than J", Pair(FTF, REFERFORMER), "F-J"),
        Claim("TCE-RVOS Table 4", "Both beat FTF alone", Pair(TCE, FTF)),
        Claim("TCE-RVOS Table 4", "Both beat IQT alone", Pair(TCE, IQT)),
    ],
    "tce-5": [
        Claim("TCE-RVOS Table 5", f"TCE-RVOS gains more {when}", _TCE_GAIN, "J&F", group, versus)
        for when, group, versus in [
            ("under partial occlusion than none", "occlusion: partial", "occlusion: no"),
            ("under full occlusion than none", "occlusion: full", "occlusion: no"),
            ("when the object is at times out of view", "presence: partial", "presence: full"),
        ]
    ],
    "tce-6": [
        Claim("TCE-RVOS Table 6", "A window of 4 frames beats 3", Pair(TCE_4, TCE_3)),
        Claim("TCE-RVOS Table 6", "A window of 5 frames beats 4", Pair(TCE, TCE_4)),
    ],
}
