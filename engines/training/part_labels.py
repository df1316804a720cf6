"""Step 3: turn garment labels (CCP) and body labels (PASCAL) into sets of the 13 classes."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.progress import track

from engines.arrays import Array, Box, Floats, Labels
from engines.geometry import areas, bounds, enlarge, iou, pixels_of
from engines.parts import Part
from engines.training.allowed import ANYTHING, ARM, BACKGROUND, LEFT, LEG, PERSON, RIGHT, SHOE, bits
from engines.training.stills import (
    SURE_SCORE,
    Allowed,
    Person,
    read_labels,
    read_picture,
    write_people,
)

type Pose = Floats
"""(33, 3) MediaPipe keypoints: x, y, visibility. A left point's right twin comes next."""

FACE, HAIR, UPPER, PANTS, BAG, DRESS = map(
    bits, (Part.FACE, Part.HAIR, Part.UPPER_CLOTHES, Part.PANTS, Part.BAG, Part.DRESS)
)

CCP = {
    BACKGROUND: "null",
    FACE: "glasses sunglasses",
    HAIR: "hair hat",
    UPPER: "blazer blouse bodysuit bra cape cardigan coat hoodie intimate jacket jumper scarf shirt "
    "sweater sweatshirt t-shirt tie top vest",
    PANTS: "jeans leggings panties pants shorts",
    DRESS: "dress skirt",
    BAG: "bag purse wallet",
    SHOE: "boots clogs flats heels loafers pumps sandals shoes sneakers wedges",
    ARM: "bracelet gloves ring watch",
    LEG | SHOE: "socks",
    LEG | PANTS: "stockings tights",
    UPPER | PANTS: "romper suit swimwear",
    UPPER | PANTS | DRESS: "belt",
    FACE | ARM | LEG: "skin",
    PERSON: "accessories earrings necklace",
}
PASCAL = {
    BACKGROUND: "background",
    FACE | HAIR: "head",
    UPPER | DRESS | PANTS | FACE | HAIR | BAG: "torso",
    UPPER | DRESS | ARM: "upper-arm",
    UPPER | ARM: "lower-arm",
    PANTS | DRESS | UPPER | LEG: "upper-leg",
    PANTS | DRESS | LEG | SHOE: "lower-leg",
}

ARM_BONES = [(11, 13), (13, 15), (15, 19), (15, 17)]
LEG_BONES = [(23, 25), (25, 27), (27, 31), (27, 29)]
EARS_NOSE, SHOULDERS = [7, 8, 0], [11, 12]
CLEARLY_NEARER = 0.75
MIN_HEIGHT, MIN_FILL = 40, 0.15


def distance(points: Floats, start: Floats, end: Floats) -> Floats:
    """From each of (n, 2) points to a line segment."""
    bone = end - start
    along = ((points - start) @ bone / (bone @ bone + 1e-6)).clip(0, 1)
    return np.asarray(np.linalg.norm(points - start - along[:, None] * bone, axis=1))


def limb_distances(points: Floats, pose: Pose, bones: list[tuple[int, int]]) -> Floats:
    """(2, n): to the left limb and to the right one."""
    ends = [[(pose[a + side, :2], pose[b + side, :2]) for a, b in bones] for side in (0, 1)]
    return np.array([[distance(points, *bone) for bone in limb] for limb in ends]).min(1)


def points_of(mask: Array) -> Floats:
    return np.argwhere(mask)[:, ::-1] + 0.5


def split_skin(allowed: Allowed, pose: Pose) -> None:
    """CCP has one skin class: give each pixel to the nearest of head, arms and legs."""
    skin = allowed == FACE | ARM | LEG
    points = points_of(skin)
    head = distance(points, pose[EARS_NOSE, :2].mean(0), pose[SHOULDERS, :2].mean(0))
    arms, legs = (limb_distances(points, pose, bones).min(0) for bones in (ARM_BONES, LEG_BONES))
    # A head is about twice as wide as a limb.
    allowed[skin] = np.array([FACE, ARM, LEG])[np.argmin([head / 2, arms, legs], axis=0)]


def split_sides(allowed: Allowed, pose: Pose) -> None:
    """Rule out one side wherever the other side's limb is clearly nearer."""
    for classes, bones in ((ARM, ARM_BONES), (LEG | SHOE, LEG_BONES)):
        limb = (allowed & classes != 0) & (allowed & PERSON != PERSON)
        left, right = limb_distances(points_of(limb), pose, bones)
        ruled_out = np.select(
            [left < CLEARLY_NEARER * right, right < CLEARLY_NEARER * left], [RIGHT, LEFT]
        )
        allowed[limb] &= ~(ruled_out & classes).astype(np.uint16)


def inside(box: Box, shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    mask[pixels_of(enlarge(box, 1.06))] = True
    return mask


def lies_on(pose: Pose, mask: Array) -> bool:
    """Whether the visible joints are on the person, and so not on a neighbour or made up."""
    joints = pose[[0, 11, 12, 13, 14, 23, 24, 25, 26, 27, 28]]
    x, y = joints[joints[:, 2] > 0.7, :2].astype(int).T
    on = mask[y.clip(0, mask.shape[0] - 1), x.clip(0, mask.shape[1] - 1)]
    return bool(len(on) >= 3 and on.mean() >= 0.75)


def main_person(
    allowed: Allowed, found: Floats, poses: list[Pose | None]
) -> Iterator[tuple[Box, Allowed]]:
    box = bounds(allowed != BACKGROUND)
    pose = poses[int(iou(box[None], found[:, :4]).argmax())] if poses else None
    if pose is not None:
        split_skin(allowed, pose)
        split_sides(allowed, pose)
    yield box, allowed


def everyone(
    allowed: Allowed, found: Floats, poses: list[Pose | None]
) -> Iterator[tuple[Box, Allowed]]:
    """PASCAL does not say whose a pixel is: inside two boxes it may also be background."""
    sure = np.flatnonzero(found[:, 4] >= SURE_SCORE)
    within = [inside(box, allowed.shape) & (allowed != BACKGROUND) for box in found[sure, :4]]
    contested = np.sum(within, axis=0) > 1
    for index, mask in zip(sure, within, strict=True):
        box, pose = found[index, :4], poses[index]
        if box[3] - box[1] < MIN_HEIGHT or (mask & ~contested).sum() < MIN_FILL * areas(box):
            continue
        own = np.where(mask, allowed, BACKGROUND).astype(np.uint16)
        if pose is not None and lies_on(pose, mask):
            split_sides(own, pose)
        own[mask & contested] = allowed[mask & contested] | BACKGROUND
        yield box, own


def lookup(classes: Path, sets: dict[int, str]) -> Labels:
    """A table from a set's own class ids to bit masks."""
    table = np.full(256, ANYTHING, np.uint16)
    names = json.loads(classes.read_text())
    for allowed, words in sets.items():
        table[[names.index(word) for word in words.split()]] = allowed
    return table


def label_parts(data: Path, work: Path) -> None:
    rules = {
        "ccp": (lookup(data / "stills/ccp/classes.json", CCP), main_person),
        "pascal-parts": (lookup(data / "stills/pascal-parts/classes.json", PASCAL), everyone),
    }
    boxes, poses = (json.loads((work / f).read_text()) for f in ("boxes.json", "poses.json"))
    people = []
    for name in track(list(boxes), "Labelling parts"):
        table, people_in = rules[Path(name).parts[1]]
        its_poses = [None if pose is None else np.array(pose) for pose in poses[name]]
        found = people_in(
            table[read_labels(data / name)], np.reshape(boxes[name], (-1, 5)), its_poses
        )
        people += [Person(name, read_picture(data / name), *person) for person in found]
    write_people(people, work / "people")
