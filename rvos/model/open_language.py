"""The grammar of an English description, which a detector reads as a bag of words."""

import re
from dataclasses import dataclass
from typing import Literal

Motion = Literal["action", "rest", "unsaid"]

LINKS = (
    "with|without|in|inside|on|at|by|of|to|from|near|next|behind|beside|under|over|above|below|"
    r"between|across|around|through|towards?|that|which|who|is|are|\w{2,}ing"
)
COLOURS = "black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown|silver"
MODIFIERS = f"an?|the|and|{COLOURS}|dark|big|large|small|little|tall|old|young"
# The subject ends at a preposition, relative or participle, but "a red racing car" stays whole.
SUBJECT = re.compile(rf"((?:(?:{MODIFIERS}) )*+\S+.*?) (?:{LINKS})\b")
LINK = re.compile(rf"\b({LINKS})\b")

PLACES = {
    "left": "left|leftmost",
    "right": "right|rightmost",
    "top": "top|topmost|upper",
    "bottom": "bottom|lower",
    "middle": "middle|center|centre",
    "front": "front|foreground|nearest|closest",
    "back": "back|background|farthest|furthest",
    "large": "larger|largest|bigger|biggest",
    "small": "smaller|smallest",
}
AXES = (  # Opposites. "Middle" has none: the right one of a pair may stand in the middle.
    *({"left", "right"}, {"top", "bottom"}, {"front", "back"}),
    *({"large", "small"}, {"leftwards", "rightwards"}),
)
PLACE = rf"(?:{'|'.join(PLACES.values())})\b(?:[ -]most)?"
FRAME = "of the (?:frame|picture|image|screen|video|scene)"
WHICH = re.compile(rf"^((?:an?|the) )?({PLACE}(?:[ -]{PLACE})?) ")  # "the top left dog"
WHERE = re.compile(  # "on the far left", but not "in the left hand" or "at the back of a bus"
    rf" (?:on|at|in|to) (?:the )?(?:far |extreme |very )?"
    rf"(?!(?:front|back|top|bottom) (?!{FRAME})of)"
    rf"({PLACE}(?:[ -]{PLACE})?)(?:[ -]hand side| side| corner| end)?+(?: {FRAME})?"
    r"(?! (?:hand|arm|leg|foot)\b)"
)
HEADING = re.compile(  # "walking from the left to the right"
    r"(?<=ing)(?<!standing)(?<!sitting) (?:from (?:the )?(?:left|right) )?(?:to |towards? )?"
    r"(?:the )?(left|right)(?:wards?)?$"
)
ACTION = re.compile(r"\b(?!wearing|standing|sitting)\w{2,}ing\b")
REST = re.compile(r"\b(parked|stationary|motionless|still|not moving)\b")


@dataclass(frozen=True)
class Description:
    """The parts of "a boy on the left riding a bicycle without a helmet"."""

    text: str  # "a boy riding a bicycle": without what the detector would misread
    subject: str  # "a boy"
    touching: tuple[str, ...]  # "a bicycle"
    lacking: tuple[str, ...]  # "a helmet"
    places: tuple[str, ...]  # "left": a key of PLACES, or a heading, "leftwards" or "rightwards"
    motion: Motion  # "action", for "riding"


def describe(sentence: str) -> Description:
    """Take a sentence apart. One in another language stays whole, as its own subject."""
    text, where, heading = " ".join(sentence.lower().split()), "", []
    if match := HEADING.search(text):
        text, heading = text[: match.start()], [f"{match[1]}wards"]
    if match := WHICH.match(text):
        text, where = (match[1] or "") + text[match.end() :], match[2]
    match = SUBJECT.match(text)
    subject = match[1] if match else text
    rest = text[len(subject) :]
    where = " ".join([where, *WHERE.findall(rest)])
    places = [name for name, words in PLACES.items() if re.search(rf"\b({words})\b", where)]

    lead, *clauses = map(str.strip, LINK.split(WHERE.sub("", rest)))
    kept, touching, lacking = [subject, lead], list[str](), list[str]()
    for link, words in zip(clauses[::2], clauses[1::2], strict=True):
        if link != "without":
            kept += [link, words]
        if not re.fullmatch(rf"(\b(an?|the|and|{PLACE})\b|\W)*", words):
            (lacking if link == "without" else touching).append(words)
    motion: Motion = "rest" if REST.search(text) else "action" if ACTION.search(text) else "unsaid"
    text = " ".join(filter(None, kept))
    return Description(text, subject, tuple(touching), tuple(lacking), (*places, *heading), motion)


def nouns(*phrases: str) -> dict[str, set[str]]:
    """Each phrase's last word, with the colours that come before it."""
    return {
        phrase.rpartition(" ")[2]: set(
            re.findall(rf"\b({COLOURS}) ", phrase.replace("gray", "grey"))
        )
        for phrase in phrases
    }


def contradict(first: Description, second: Description) -> bool:
    """Whether the words rule out that two descriptions mean one object."""
    clashes = [(axis & {*first.places}, axis & {*second.places}) for axis in AXES]
    ours, theirs = (nouns(each.subject, *each.touching) for each in (first, second))
    clashes += [(ours[noun], theirs[noun]) for noun in ours.keys() & theirs]
    if any(a and b and not a & b for a, b in clashes):
        return True
    return any(  # "a bicycle" is not the boy who rides one, nor is he the boy without one.
        nouns(*a.touching).keys() & nouns(b.subject, *b.lacking) - nouns(a.subject).keys()
        for a, b in ((first, second), (second, first))
    )
