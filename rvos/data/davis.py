"""Ref-DAVIS17: the videos of DAVIS 2017, with four sentences for each object.

As in ReferFormer, expression 4·k + a is the sentence of annotator a for the k-th object.
"""

from collections import defaultdict
from pathlib import Path

from rvos.data.annotated import Expression
from rvos.data.folders import IdMapFolder, parse_expressions, read_categories
from rvos.data.reading import first_existing, read_json, visible

ANNOTATORS = ("annot1", "annot1_full_video", "annot2", "annot2_full_video")
MISSPELT = {"clasic-car": "classic-car", "dog-scale": "dogs-scale", "motor-bike": "motorbike"}


def read(root: Path, split: str) -> list[IdMapFolder]:
    """Read the archives as they unpack, or the layout that ReferFormer converts them to."""
    davis = root / "DAVIS" if (root / "DAVIS").is_dir() else root
    converted = root / ("valid" if split == "val" else split)
    # The papers score against the unsupervised masks, which differ from those in Annotations/.
    frames = davis / "JPEGImages/480p"
    masks = davis / "Annotations_unsupervised/480p"
    if (converted / "Annotations").is_dir():
        frames, masks = converted / "JPEGImages", converted / "Annotations"

    meta = root / "meta_expressions" / converted.name / "meta_expressions.json"
    if meta.exists():
        expressions = {name: parse_expressions(v) for name, v in read_json(meta)["videos"].items()}
    else:
        names = (davis / f"ImageSets/2017/{split}.txt").read_text(encoding="utf-8").split()
        text = first_existing(*(up / "davis_text_annotations" for up in (root, root / "..")))
        sentences = _read_sentences(text)
        expressions = {name: sentences[name] for name in names}

    categories = read_categories(converted / "meta.json")
    if (semantics := davis / "davis_semantics.json").exists():
        for name, objects in read_json(semantics).items():
            categories[name] = {int(id_): category for id_, category in objects.items()}

    return [
        IdMapFolder(
            name,
            _frame_names(frames / name, masks / name),
            expressions[name],
            frames / name,
            masks / name,
            categories.get(name, {}),
        )
        for name in expressions
    ]


def read_2016(root: Path, split: str) -> list[IdMapFolder]:
    """DAVIS 2016, as the 2017 archive lists it: one object in each video, and no sentences."""
    davis = root / "DAVIS" if (root / "DAVIS").is_dir() else root
    names = (davis / f"ImageSets/2016/{split}.txt").read_text(encoding="utf-8").split()
    frames = first_existing(davis / "JPEGImages/480p", davis / "JPEGImages/360p")
    masks = davis / "Annotations" / frames.name
    marked = [Expression("0", "the object", tuple(range(1, 256)))]  # 2017 splits it into parts.
    return [
        IdMapFolder(x, _frame_names(frames / x, masks / x), marked, frames / x, masks / x)
        for x in names
    ]


def _frame_names(frames: Path, masks: Path) -> list[str]:
    """The names in either folder, so that a file which only one of them lacks is noticed."""
    names = {file.stem for file in visible(frames, "*.jpg") + visible(masks, "*.png")}
    return sorted(names) or ["00000"]


def _read_sentences(folder: Path) -> dict[str, list[Expression]]:
    """Each annotator's file has lines such as: bear 1 "a brown bear"."""
    sentences = defaultdict(list)
    for annotator, stem in enumerate(ANNOTATORS):
        encoding = "latin-1" if stem.startswith("annot2") else "utf-8"
        for line in (folder / f"Davis17_{stem}.txt").read_text(encoding=encoding).split("\n"):
            if line.strip():
                name, object_id, *words = line.split()
                text = " ".join(words)[1:-1]
                sentences[MISSPELT.get(name, name)].append((int(object_id), annotator, text))
    videos = {}
    for name, rows in sentences.items():
        objects = sorted({object_id for object_id, _, _ in rows})
        videos[name] = [
            Expression(str(4 * objects.index(object_id) + annotator), text, (object_id,))
            for object_id, annotator, text in sorted(rows)
        ]
    return videos
