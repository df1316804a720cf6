"""From moments to takes. The labelled frame teaches the plate, and the plate labels the rest.

An unlabelled frame keeps the product's own parts, which anchors training to what it already knew.
Only its silhouettes are corrected.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, distance_transform_edt

from engines.arrays import Array, Box
from engines.footage.moments import Moment, Take
from engines.footage.plate import ALIKE_LEVELS, Plate, distance, grown
from engines.geometry import areas, bounds, enlarge, intersections, pixels_of
from engines.training.allowed import ANYTHING, BACKGROUND, PERSON
from engines.training.stills import Allowed

MIN_PIXELS, CLOSE_PIXELS, RIM_PIXELS = 40, 6, 4
REACH = 1.35
"""A pixel may belong to someone within this many times their box."""
LEANING_TRUST = 0.5
"""One frame is a small sample of how its labeller draws."""
MIN_MOVING = 0.2
"""Whatever is found with less than this share of its pixels unlike the plate is furniture."""
MIN_FOUND = 0.25


def _pieces(mask: Array) -> Iterator[Array]:
    count, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return (numbers == i for i in range(1, count) if stats[i, cv2.CC_STAT_AREA] >= MIN_PIXELS)


def _nearest(moment: Moment, seeds: Array) -> tuple[Array, Array]:
    """For each pixel, the nearest owner in `seeds`, and whether it is within their reach."""
    if not seeds.any():
        return seeds, seeds > 0
    nearest = seeds[
        tuple(distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))
    ]
    within = np.zeros(seeds.shape, bool)
    for number, path in enumerate(moment.paths, 1):
        window = pixels_of(enlarge(path[-1], REACH))
        within[window] |= nearest[window] == number
    return nearest, within


def _guessed(moment: Moment) -> Allowed:
    return np.left_shift(1, moment.guess, dtype=np.uint16)


def _parts(moment: Moment) -> Allowed:
    """What each pixel is, if it is a person's: the guess's part there or close by, or else any.

    Taught only "any part", a parser spreads its belief over twelve, and each loses to background.
    """
    if not moment.guess.any():
        return np.full(moment.guess.shape, PERSON, np.uint16)
    away, nearest = distance_transform_edt(moment.guess == 0, return_indices=True)
    return np.where(away <= CLOSE_PIXELS, _guessed(moment)[tuple(nearest)], PERSON)


def true_take(moment: Moment, truth: Allowed) -> Take:
    """A label does not say whose a pixel is, and a silhouette not which part. The guess does."""
    agreed = truth & _parts(moment)
    allowed = np.where((agreed > 0) & (truth & BACKGROUND == 0), agreed, truth)
    person = (truth & BACKGROUND == 0) | ((truth == ANYTHING) & (moment.guess > 0))
    nearest, within = _nearest(moment, moment.owners * (truth & BACKGROUND == 0))
    owners = nearest * (person & within)
    for number, piece in enumerate(_pieces(person & ~within), len(moment.paths) + 1):
        owner = nearest[piece].max()
        is_limb = owners[grown(piece, 1)].any() and piece.sum() < 0.3 * np.sum(owners == owner)
        owners[piece] = owner if is_limb else number
    # What is left unlabelled may be someone, unless it is only a rim.
    unlabelled = _pieces(grown(grown((truth == ANYTHING) & (owners == 0), -RIM_PIXELS), RIM_PIXELS))
    return Take(
        pictures=moment.pictures,
        allowed=allowed,
        owners=owners,
        paths=moment.paths,
        doubtful=np.reshape(list(map(bounds, unlabelled)), (-1, 4)),
    )


def _is_expected(box: Box, moment: Moment) -> bool:
    """Whether something that moves is a track's start or end, as at the picture's edge."""
    within = intersections(box[None], enlarge(moment.expected, 2))[0] > 0.7 * areas(box)
    return bool((within & (areas(box) > 0.08 * areas(moment.expected))).any())


def _leaning(moment: Moment, truth: Allowed, plate: Plate) -> float:
    """What to add to the plate's verdicts for outlines as loose or tight as this label's."""
    person = truth & BACKGROUND == 0
    near = grown(person & (moment.guess > 0), 4) & (person | (truth == BACKGROUND))
    if not near.any():
        return 0
    level = np.quantile(plate.verdict(moment)[near], 1 - person[near].mean())
    return float(np.clip(-LEANING_TRUST * level, -1, 1))


def worked_out_take(moment: Moment, plate: Plate, leaning: float) -> Take:
    verdict, seeds = plate.verdict(moment) + leaning, moment.owners.copy()
    unlike = (distance(moment.pictures[-1], plate.picture) >= ALIKE_LEVELS) | ~plate.seen
    for number in range(1, len(moment.paths) + 1):
        if np.sum((own := seeds == number) & unlike) < MIN_MOVING * own.sum():
            seeds[own] = 0
    # Clothes in the plate's colour would leave holes.
    person = (verdict > 0) | ((seeds > 0) & (binary_fill_holes(verdict > 0) | grown(seeds > 0, -4)))
    nearest, within = _nearest(moment, seeds)
    _, blobs = cv2.connectedComponents(person.astype(np.uint8))
    owners = nearest * (person & within & np.isin(blobs, blobs[seeds > 0]))
    allowed = np.where(owners > 0, _parts(moment), BACKGROUND)
    # A shadow, a missed leg or a passing car: nothing here says which.
    strays, doubtful = grown(grown(unlike & plate.seen, -1), 1) & ~grown(owners > 0, 1), []
    allowed[grown(strays, 1) & (owners == 0)] = ANYTHING
    for number, piece in enumerate(_pieces(grown(grown(strays, 2), -2)), len(moment.paths) + 1):
        is_apart = not owners[grown(piece, 3)].any()
        if is_apart and person[piece].mean() > 0.5 and _is_expected(bounds(piece), moment):
            owners[piece & person], allowed[piece & person] = number, PERSON
        else:
            doubtful.append(bounds(piece))
    # The plate has a hole for one who never moves. Being missed does not make them background.
    for hole in _pieces(~plate.seen):
        if np.mean(owners[hole] > 0) < MIN_FOUND:
            allowed[hole & (owners == 0)] = ANYTHING
            doubtful.append(bounds(hole))
    return Take(
        pictures=moment.pictures,
        allowed=allowed,
        owners=owners,
        paths=moment.paths,
        doubtful=np.reshape(doubtful, (-1, 4)),
    )


def label_moments(moments: list[Moment]) -> tuple[Plate, list[Take], list[Take]]:
    """One video's plate, its labelled takes, and those worked out. It needs a labelled moment."""
    labelled = [(each, each.truth) for each in moments if each.truth is not None]
    fullest, truth = max(labelled, key=lambda pair: np.sum(pair[1] & BACKGROUND == 0))
    plate = Plate.of(fullest.pictures[-1], truth, moments)
    still = cv2.cvtColor(plate.picture, cv2.COLOR_RGB2RGBA) * plate.seen[..., None]
    steady = [(moment, truth) for moment, truth in labelled if plate.holds_for(moment)]
    leaning = sum(_leaning(*each, plate) for each in steady) / max(len(steady), 1)
    true, worked_out = list[Take](), list[Take]()
    for moment in moments:
        holds = plate.holds_for(moment)
        if moment.truth is not None:
            true.append(replace(true_take(moment, moment.truth), still=still if holds else None))
        elif holds:
            worked_out.append(replace(worked_out_take(moment, plate, leaning), still=still))
        else:
            worked_out.append(_as_guessed(moment))
    return plate, true, worked_out


def _as_guessed(moment: Moment) -> Take:
    outline = grown(moment.guess > 0, 1) & ~grown(moment.guess > 0, -1)
    return Take(
        pictures=moment.pictures,
        allowed=np.where(outline, ANYTHING, _guessed(moment)),
        owners=moment.owners,
        paths=moment.paths,
        doubtful=moment.expected,
    )
