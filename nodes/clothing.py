"""What one person wears, voted along their track."""

import math
from collections import defaultdict

from engines.parts import LOWER, NAMES, UPPER, Part
from stream.results import Person

MIN_SHARE = 0.02
"""Of a person's pixels, on average, for a garment to count as seen. Shorts under a coat are small."""
BAG_SHARE, BAG_FRAMES = 0.015, 0.3
"""A bag counts if it takes this share of the person in this share of their frames."""
LEAST_CLEAR = 0.05
"""Someone who is never clear of the crowd still has a colour."""
VOTE_SECONDS = 0.13
"""Frames that are closer together than this say the same."""


class Half:
    """The votes on the colour of the upper or the lower half."""

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self.names = [NAMES[part] for part in parts]
        self.share = 0.0
        self.votes: defaultdict[str, float] = defaultdict(float)

    def add(self, person: Person, chances: dict[str, float] | None) -> None:
        share = sum([person.parts[name].share for name in self.names if name in person.parts])
        self.share += share
        # The nearer the person, and the clearer of others, the purer the pixels.
        weight = share * (person.box[3] - person.box[1]) * max(1 - person.overlap, LEAST_CLEAR) ** 2
        for colour, chance in (chances or {}).items():
            self.votes[colour] += weight * chance

    def colour(self, frames: int) -> str | None:
        is_seen = self.votes and self.share >= MIN_SHARE * frames
        return max(self.votes, key=self.votes.__getitem__) if is_seen else None


class Outfit:
    """Each answer is None while it is unknown: the person is too small, or the picture is grey."""

    def __init__(self) -> None:
        self.frames = self.bag_frames = 0
        self.dress_share = self.pants_share = 0.0
        self.above, self.below = Half(UPPER), Half(LOWER)
        self.voted_seconds = -math.inf

    def see(self, person: Person, seconds: float) -> None:
        """As `add`, for every frame of a video. A half's first colour does not wait its turn."""
        if person.parts and (
            abs(seconds - self.voted_seconds) >= VOTE_SECONDS
            or (person.upper_colors and not self.above.votes)
            or (person.lower_colors and not self.below.votes)
        ):
            self.voted_seconds = seconds
            self.add(person)

    def add(self, person: Person) -> None:
        if not person.parts:
            return
        bag, dress, pants = (
            person.parts[name].share if name in person.parts else 0
            for name in ("bag", "dress", "pants")
        )
        self.frames += 1
        self.bag_frames += bag >= BAG_SHARE
        self.dress_share += dress
        self.pants_share += pants
        self.above.add(person, person.upper_colors)
        self.below.add(person, person.lower_colors)

    @property
    def dress(self) -> bool | None:
        """A dress or a skirt."""
        least = max(self.pants_share, MIN_SHARE * self.frames)
        return self.dress_share > least if self.frames else None

    @property
    def bag(self) -> bool | None:
        return self.bag_frames >= BAG_FRAMES * self.frames if self.frames else None

    @property
    def upper(self) -> str | None:
        return self.above.colour(self.frames)

    @property
    def lower(self) -> str | None:
        return self.below.colour(self.frames)
