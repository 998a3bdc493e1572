"""``rvos bench``."""

import json
from argparse import Namespace
from typing import Any

from rvos.cli.options import add_hardware_options
from rvos.errors import unknown

PARTS = ("start", "files", "scoring", "training", "book", "memory", "open", "paper")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("bench", help="time each feature on this machine")
    parser.set_defaults(run=bench)
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument(
        "--size",
        choices=["small", "large"],
        default="small",
        help="4 frames of 240p and one sentence (small), or 36 frames of 720p and four",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_hardware_options(parser)


def bench(args: Namespace) -> None:
    for part in args.parts:
        if part not in PARTS:
            raise unknown("part", part, PARTS)
    from rvos.bench import hardware, run

    machine = hardware(args.device)
    timings = run(args.parts or PARTS, args.size, args.device, args.precision)
    if args.json:
        rows = [dict(zip(("name", "seconds", "per"), row, strict=True)) for row in timings]
        print(json.dumps({"hardware": machine, "size": args.size, "timings": rows}))
        return
    print(f"{machine}; {args.size} inputs")
    for name, seconds, unit in timings:
        print(f"{name:46}{1000 * seconds:10.1f} ms a {unit}", flush=True)
