"""``rvos demo``, ``rvos models`` and ``rvos segment``."""

from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import rvos
from rvos.cli.options import add_model_options, load_model
from rvos.loading.catalog import BOOK_WEIGHTS, DEFAULT, OPEN_NOTE, OPEN_TERMS, RELEASED
from rvos.media.marks import EXAMPLES, parse_corrections
from rvos.runtime.sentences import check_sentence


def add_commands(commands: Any) -> None:
    demo = commands.add_parser("demo", help="segment a bundled real clip", epilog=OPEN_NOTE)
    demo.set_defaults(run=segment, video=rvos.DEMO_CLIP, text=[rvos.DEMO_SENTENCE])
    add_segment_options(demo, "demo-segmented.mp4")

    commands.add_parser("models", help="list the models").set_defaults(run=list_models)

    parser = commands.add_parser("segment", help="segment your own video", epilog=OPEN_NOTE)
    parser.set_defaults(run=segment)
    parser.add_argument("video", metavar="VIDEO", help="a video, an image or a folder of frames")
    parser.add_argument("text", metavar="TEXT", nargs="+", help="a quoted sentence for each object")
    add_segment_options(parser, "NAME-segmented.mp4")


def add_segment_options(parser: ArgumentParser, default_output: str) -> None:
    parser.add_argument(
        "-o",
        "--out",
        help="an overlay (.mp4, .gif), data (.json, .coco.json, .csv), "
        f"or a folder for PNG masks ({default_output})",
    )
    parser.add_argument(
        "--indexed", action="store_true", help="write one PNG a frame for all objects, as DAVIS"
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a file that rvos did not write, or the results of another input",
    )
    parser.add_argument("--start", type=float, metavar="SECONDS", help="skip the frames before")
    parser.add_argument("--end", type=float, metavar="SECONDS", help="skip the frames from then on")
    parser.add_argument(
        "--correct",
        action="append",
        default=[],
        metavar="MARKS",
        help=f"point at the object: a frame and then pixels, {EXAMPLES}. With several sentences, "
        "begin as in 'sentence 2:'. May be repeated",
    )
    parser.add_argument("--model", default=DEFAULT, help=f"a name or a path ({DEFAULT})")
    add_model_options(parser)


def segment(args: Namespace) -> None:
    from rvos.export import check_indexed, check_output, save
    from rvos.media.overlay import COLOURS
    from rvos.media.video import Video

    sentences = [check_sentence(sentence) for sentence in args.text]
    corrections = parse_corrections(args.correct, len(sentences))
    video = Video(args.video, args.start, args.end)
    out = args.out or f"{Path(args.video).resolve().stem}-segmented.mp4"
    if args.indexed:
        check_indexed(out, len(sentences))
    check = partial(check_output, out, video, overwrite=args.overwrite, named=bool(args.out))
    check()
    if any(corrections):
        from rvos.runtime.corrections import check_corrections  # This imports PyTorch.

        for each in corrections:
            check_corrections(each, video)
    model = load_model(args.model, args)
    results = model.segment(video, sentences, corrections=corrections if any(corrections) else None)
    check()  # Another command may have taken the default name meanwhile.
    path = save(results, out, overwrite=args.overwrite, indexed=args.indexed)
    for number, (result, colour) in enumerate(zip(results, cycle(COLOURS)), 1):
        found = result.masks.any(axis=(1, 2)).sum()
        legend = f" ({colour})" if path.suffix.lower() in (".mp4", ".gif") else ""
        legend = f" (index {number})" if args.indexed else legend
        outcome = f"masks in {found} of {len(video)} frames" if found else "nothing matches"
        print(f"{result.text!r}{legend}: {outcome}")
    print(f"Wrote {path}")


def list_models(args: Namespace) -> None:
    print(f"{DEFAULT} (the default) needs nothing downloaded by hand.\n{OPEN_NOTE}\n{OPEN_TERMS}\n")
    print("Small models for Ref-Shapes only, trained by us and shipped in the package:")
    print(*BOOK_WEIGHTS, sep=", ")
    print("Those that end in -2 were trained on Ref-Shapes 2.\n")
    print("The authors' released files. Scores are quoted from them, not measured here:")
    print("J&F on Ref-YouTube-VOS, mAP on A2D-Sentences. TCE-RVOS has no released weights.\n")
    print(f"{'NAME':38}{'TRAINED ON':31}{'QUOTED':10}LICENCE")
    for name, file in RELEASED.items():
        print(f"{name:38}{file.training:31}{file.quoted or '-':10}{file.licence}")
