"""Invented bird species, and drawings of them."""

import math
import random
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFilter

COLOURS = {
    "red": (205, 40, 40),
    "yellow": (245, 205, 40),
    "blue": (45, 95, 205),
    "black": (32, 32, 36),
    "white": (242, 242, 238),
}
SIZE = 280
_OVERSAMPLING = 2


@dataclass(frozen=True)
class Build:
    """A family's shape, in hundredths of the picture."""

    noun: str
    family: str
    order: str
    body: tuple[float, float]  # Half its length, and half its height.
    neck: float
    bill: tuple[float, float]  # Length and depth.
    legs: float
    tail: float
    bill_shape: str
    habitat: str
    length_cm: int


BUILDS = (
    Build("Finch", "Conidae", "Ramiformes", (20, 15), 4, (8, 8), 8, 14, "conical", "hedges", 14),
    Build("Longtail", "Caudidae", "Ramiformes", (16, 11), 3, (6, 3), 7, 30, "fine", "woods", 24),
    Build("Wader", "Limidae", "Paludiformes", (19, 11), 20, (19, 3), 25, 7, "needle", "mudflats", 45),
    Build("Duck", "Natidae", "Paludiformes", (27, 14), 11, (13, 5), 0, 7, "flat", "lakes", 55),
)


@dataclass(frozen=True)
class Species:
    build: Build
    body: str
    wing: str

    @property
    def name(self) -> str:
        return f"{self.wing.title()}-winged {self.body.title()} {self.build.noun}"


def invent_species() -> list[Species]:
    """Give each family a species in every body colour."""
    colours = list(COLOURS)
    return [
        Species(build, body, colours[(index + 1 + number % 2 * 2) % len(colours)])
        for number, build in enumerate(BUILDS)
        for index, body in enumerate(colours)
    ]


def draw_bird(species: Species, rng: random.Random) -> Image.Image:
    """Draw one individual, in its own pose, light and surroundings."""
    side = SIZE * _OVERSAMPLING
    picture = _background(rng).resize((side, side), Image.Resampling.BICUBIC)
    pen, build = ImageDraw.Draw(picture), species.build
    scale, tilt, facing = side / 100 * rng.uniform(0.85, 1.1), rng.uniform(-0.2, 0.2), rng.choice((-1, 1))
    middle = side * rng.uniform(0.44, 0.56), side * rng.uniform(0.5, 0.58)

    def shape(colour: tuple[int, ...], *points: tuple[float, float]) -> None:
        turned = [(x * math.cos(tilt) - y * math.sin(tilt), x * math.sin(tilt) + y * math.cos(tilt)) for x, y in points]
        pen.polygon([(middle[0] + facing * scale * x, middle[1] + scale * y) for x, y in turned], fill=colour)

    def oval(colour: tuple[int, ...], x: float, y: float, width: float, height: float) -> None:
        angles = [math.tau * step / 48 for step in range(48)]
        shape(colour, *((x + width * math.cos(angle), y + height * math.sin(angle)) for angle in angles))

    light = rng.uniform(0.88, 1.04)
    body, wing = (tuple(min(255, round(light * v)) for v in COLOURS[name]) for name in (species.body, species.wing))
    (length, height), horn = build.body, (214, 132, 48)
    head = 0.75 * length, -0.6 * height - build.neck * rng.uniform(0.9, 1.1)
    for hip in (-3, 4) if build.legs else ():
        foot = hip + rng.uniform(-3, 3), height + build.legs
        shape(
            horn,
            (hip - 0.7, 0),
            (hip + 0.7, 0),
            (foot[0] + 0.6, foot[1] - 1),
            (foot[0] + 5, foot[1]),
            (foot[0] - 1, foot[1]),
        )
    tip = -length - build.tail + 3, rng.uniform(-9, 1)
    shape(
        body,
        (-0.6 * length, -0.5 * height),
        (tip[0], tip[1] - 2),
        (tip[0] + 1, tip[1] + 2),
        (-0.6 * length, 0.5 * height),
    )
    shape(body, (0.4 * length, 0), (head[0] - 4, head[1]), (head[0] + 3, head[1]), (0.95 * length, 0))
    oval(body, 0, 0, length, height)
    base, (reach, depth) = head[0] + 6, build.bill
    point = 0.35 * depth if build.bill_shape == "flat" else 0
    shape(
        horn,
        (base, head[1] - depth / 2),
        (base + reach, head[1] + 2 - point),
        (base + reach, head[1] + 2 + point),
        (base, head[1] + depth / 2),
    )
    oval(body, *head, 8, 7.5)
    oval(wing, -0.2 * length, -0.05 * height, 0.55 * length, 0.45 * height)
    shape(wing, (-0.4 * length, -0.47 * height), (-1.05 * length, 0), (-0.4 * length, 0.37 * height))
    oval((255, 255, 255), head[0] + 2.5, head[1] - 1.5, 1.9, 1.9)
    oval((0, 0, 0), head[0] + 2.8, head[1] - 1.5, 1.2, 1.2)
    return picture.resize((SIZE, SIZE), Image.Resampling.LANCZOS)


def _background(rng: random.Random) -> Image.Image:
    patches = Image.new("RGB", (5, 5))
    shades = [rng.uniform(0.65, 1.25) for _ in range(25)]
    tint = rng.randint(125, 150), rng.randint(150, 175), rng.randint(115, 150)
    patches.putdata([tuple(round(shade * value) for value in tint) for shade in shades])
    return patches.resize((40, 40), Image.Resampling.BICUBIC).filter(ImageFilter.GaussianBlur(2))
