"""Colour names, from painted people with known parts, and their vote along a track."""

import csv
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from PIL import Image

from engines.colours import COLOURS
from engines.geometry import LARGE, MEDIUM, SMALL, enlarge
from engines.parts import GARMENTS, NAMES, Part
from engines.training import colours as training
from engines.training.fit import Schedule
from engines.weights import Weights
from nodes.clothing import Outfit
from nodes.colouring import STEP_SECONDS, Colouring, colours_of
from nodes.report import report
from nodes.svp import Crop, Parse
from nodes.track import Tracked
from stream.results import PartShare, Person, from_json, to_json
from tests import rig

PAINTS = {
    "black": (25, 25, 30), "grey": (125, 128, 130), "white": (235, 235, 228), "red": (190, 30, 40),
    "orange": (240, 130, 30), "yellow": (235, 215, 50), "green": (50, 130, 60), "blue": (50, 80, 140),
    "purple": (110, 50, 150), "pink": (240, 160, 190), "brown": (115, 75, 45),
}  # fmt: skip
STREET = np.random.default_rng(0).integers(-6, 7, (48, 64, 3)) + np.linspace(20, 240, 64)[:, None]
BOX, TRACKS = (100, 100, 160, 280), itertools.count(1)


def parse(pixels, labels, box=BOX):
    box = np.array(box, float)
    crop = Crop(Tracked(next(TRACKS), box, 1), labels.shape, enlarge(box))
    return Parse(crop, pixels, labels, lambda: None)


def painted(*bands, size=SMALL, box=BOX):
    """A column of (part, paint) bands of equal height, on a green ground."""
    labels, pixels = np.zeros(size, np.uint8), np.full((*size, 3), PAINTS["green"], np.uint8)
    rows = np.array_split(np.arange(size[0] // 12, size[0] * 11 // 12), len(bands))
    columns = slice(size[1] // 4, size[1] * 3 // 4)
    for some, (part, paint) in zip(rows, bands, strict=True):
        labels[some, columns], pixels[some, columns] = part, PAINTS[paint]
    return parse(pixels, labels, box)


def dressed(upper, lower, **options):
    top, pants = (Part.UPPER_CLOTHES, upper), (Part.PANTS, lower)
    return painted((Part.FACE, "pink"), top, top, pants, pants, **options)


def people(*parses, scene=STREET):
    scene = scene.clip(0, 255).astype(np.uint8)
    colours = colours_of(parses, scene)
    return from_json(to_json(report("c", rig.frame_of(scene), list(parses), colours))).people


def outfit(*sights):
    worn = Outfit()
    for person in sights:
        worn.add(person)
    return worn


def test_each_basic_colour_gets_its_name_in_one_pass_over_all_sizes():
    pairs = list(zip(COLOURS, COLOURS[3:] + COLOURS[:3], strict=True))
    parses = [dressed(*pair, size=(SMALL, MEDIUM, LARGE)[i % 3]) for i, pair in enumerate(pairs)]
    for person, pair in zip(people(*parses), pairs, strict=True):
        assert (person.parts["upper-clothes"].color, person.parts["pants"].color) == pair
        assert (outfit(person).upper, outfit(person).lower) == pair
        assert person.parts["face"].share == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize(
    "paints", [("black", "white"), ("red", "white"), ("red", "black"), ("blue", "yellow")]
)
def test_stripes_get_one_of_their_names_and_not_that_of_their_mixture(paints):
    stripes = [(Part.UPPER_CLOTHES, paint) for paint in paints * 4]
    (person,) = people(painted(*stripes, *[(Part.PANTS, "blue")] * 8))
    assert {outfit(person).upper, person.parts["upper-clothes"].color} <= set(paints)


def test_shoes_and_bags_are_named_each_by_itself():
    worn = dict(zip(GARMENTS, ("red", "blue", "green", "white", "black", "brown"), strict=True))
    (person,) = people(painted(*worn.items()))
    assert {part: person.parts[NAMES[part]].color for part in worn} == worn


def test_a_lamps_cast_is_discounted_and_a_painted_wall_is_not():
    lamp, white = np.array([1, 0.85, 0.65]), dressed("white", "black")
    warm = parse((white.pixels * lamp).astype(np.uint8), white.labels)
    assert outfit(*people(warm)).upper != "white"
    assert outfit(*people(warm, scene=STREET * lamp)).upper == "white"
    for paint in ("pink", "green", "blue", "red"):
        scene = STREET.copy()
        scene[:40] = PAINTS[paint]
        assert outfit(*people(dressed("grey", "black"), scene=scene)).upper == "grey"


@pytest.mark.parametrize(
    ("bands", "expected"),
    [
        ([(Part.DRESS, "red")] * 3 + [(Part.LEFT_LEG, "pink")], ("red", "red")),
        ([(Part.DRESS, "white")] * 2 + [(Part.DRESS, "blue")] * 2, ("white", "blue")),
        ([(Part.UPPER_CLOTHES, "red")] * 3 + [(Part.LEFT_SHOE, "black")], ("red", "red")),
        ([(Part.UPPER_CLOTHES, "red")] * 3, ("red", None)),
        ([(Part.LEFT_LEG, "pink")] * 3, (None, None)),
    ],
    ids=["dress", "two garments taken for a dress", "long coat", "behind a counter", "no clothes"],
)
def test_what_the_halves_are(bands, expected):
    worn = outfit(*people(painted((Part.FACE, "pink"), *bands)))
    assert (worn.upper, worn.lower) == expected


@settings(max_examples=30)
@given(arrays(np.uint8, (6, 4), elements=st.integers(0, len(Part) - 1)), st.integers(0, 99))
def test_only_garments_pixels_count_and_only_garments_get_a_colour(blocks, seed):
    labels, rng = blocks.repeat(16, 0).repeat(16, 1), np.random.default_rng(seed)
    pixels, others = (
        (255 * rng.integers(2, size=(2, 6, 4, 3), dtype=np.uint8)).repeat(16, 1).repeat(16, 2)
    )
    changed = np.where(np.isin(labels, GARMENTS)[..., None], pixels, others)
    first, second = people(parse(pixels, labels), parse(changed, labels))
    assert first == replace(second, track=first.track)
    assert set(first.parts) == {NAMES[part] for part in np.unique(labels) if part}
    assert {name for name, part in first.parts.items() if part.color} == {
        NAMES[part] for part in GARMENTS if part in labels
    }


def test_colours_are_named_now_and_then_and_at_once_for_someone_new():
    colouring, street = Colouring(), STREET.clip(0, 255).astype(np.uint8)
    red, green = dressed("red", "black"), dressed("green", "black")
    turned_blue = Parse(red.crop, dressed("blue", "black").pixels, red.labels, lambda: None)

    def tops(seconds, *parses):
        is_due = colouring.is_due([each.crop for each in parses], seconds)
        colours = colouring.update(parses, street if is_due else None)
        return [colours[each.crop.person.track].garments["upper-clothes"] for each in parses]

    assert tops(0, red) == tops(0.9 * STEP_SECONDS, turned_blue) == ["red"]
    assert tops(STEP_SECONDS, turned_blue) == ["blue"]
    assert tops(1.1 * STEP_SECONDS, red, green) == ["red", "green"]
    # AdaptNet needs the overview to notice infrared, however distant the people are.
    assert colouring.is_due([dressed("red", "black", box=(0, 0, 10, 30)).crop], 3 * STEP_SECONDS)


@pytest.mark.parametrize(("fps", "votes"), [(7, 14), (30, 15), (60, 15)])
def test_a_track_votes_about_seven_times_a_second_at_any_frame_rate(fps, votes):
    (person,), worn = people(dressed("red", "black")), Outfit()
    for frame in range(2 * fps):
        worn.see(person, frame / fps)
    assert (worn.frames, worn.upper) == (votes, "red")


def test_small_people_and_specks_have_no_colour():
    speck = dressed("red", "blue", box=(300, 0, 316, 48))
    speck.labels[90:, :8] = Part.BAG
    small, tall = people(dressed("red", "blue", box=(0, 0, 16, 47)), speck)
    assert (small.parts, small.upper_colors, small.lower_colors) == ({}, None, None)
    assert (tall.parts["bag"].color, tall.parts["pants"].color) == (None, "blue")


def test_overlap_is_the_most_that_one_other_box_covers():
    boxes = [(0, 0, 100, 200), (50, 0, 150, 100), (500, 0, 600, 200)]
    found = people(*(dressed("red", "blue", box=box) for box in boxes))
    assert [person.overlap for person in found] == [0.25, 0.5, 0]


def sight(height=100, overlap=0.0, bag=0.0, **chances):
    box, parts = (0, 0, 40, height), {"upper-clothes": PartShare(0.4), "bag": PartShare(bag)}
    return Person(
        track=1, box=box, score=1, mask="", mask_box=box, small=False, parts=parts,
        upper_colors=chances, overlap=overlap,
    )  # fmt: skip


def test_an_outfit_is_voted_and_starts_unknown():
    assert (outfit().upper, outfit().lower, outfit().bag, outfit().dress) == (None,) * 4
    doubtful, sure = sight(black=0.55, blue=0.45), sight(blue=1, bag=0.05)
    worn = outfit(doubtful, doubtful, sure)
    assert (worn.upper, worn.lower, worn.bag, worn.dress) == ("blue", None, True, False)
    assert outfit(sight(60, red=1), sight(60, red=1), sight(200, pink=1)).upper == "pink"
    crowded = sight(overlap=1, red=1)
    assert outfit(crowded).upper == "red"
    assert outfit(*[crowded] * 20, sight(pink=1)).upper == "pink"


def test_the_training_labels_are_of_trainable_sets():
    with training.LABELS.open() as file:
        rows = list(csv.DictReader(file))
    assert {row["split"].split("/")[0] for row in rows}.isdisjoint({"atr", "lip"})
    assert {name for row in rows for name in f"{row['upper']} {row['lower']}".split()} == {*COLOURS}


def test_a_namer_learns_the_names_that_it_is_given(tmp_path):
    (folder := tmp_path / "stills/demo/train/images").mkdir(parents=True)
    Image.fromarray(rig.demo_pictures()[0]).save(folder / "a.webp")
    row = {"split": "demo/train", "picture": "a", "box": "100 50 200 300"}
    views = training.look(tmp_path, [row | {"upper": "orange pink", "lower": "purple"}], Weights())
    schedule = Schedule(steps=30, rate=0.02, warm_up_steps=1)
    assert training.accuracy(training.train_namer(views, schedule, tmp_path / "c.pt"), views) == 1
