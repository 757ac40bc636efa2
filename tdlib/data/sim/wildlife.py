"""Pictures for the camera-trap simulator: landscapes, animals, and the light that falls on them."""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tdlib.data.boxes import Box
from tdlib.data.sim.drawing import CANVAS, smooth_noise

Colour = tuple[int, int, int]


class Habitat(NamedTuple):
    sky: Colour
    hills: Colour
    ground: Colour
    plant: Colour


HABITATS = {
    "forest": Habitat((170, 205, 190), (70, 120, 90), (80, 125, 62), (36, 86, 48)),
    "savanna": Habitat((240, 208, 150), (176, 146, 104), (176, 170, 84), (100, 120, 52)),
    "desert": Habitat((135, 190, 235), (196, 116, 84), (232, 192, 140), (76, 140, 92)),
    "tundra": Habitat((160, 180, 212), (126, 138, 166), (222, 230, 238), (52, 96, 98)),
}

# Shapes on a square of 100, facing right. Four numbers are an ellipse's bounds; more are a line's width
# and then its points.
_Shapes = list[tuple[int, ...]]
BODIES: dict[str, _Shapes] = {
    "deer": [
        (6, 40, 72, 70), (70, 18, 99, 34), (13, 62, 52, 78, 26), (7, 16, 60, 10, 99), (7, 26, 60, 28, 99),
        (7, 54, 60, 52, 99), (7, 63, 60, 70, 99), (4, 78, 22, 72, 8, 62, 2), (4, 78, 20, 84, 1),
        (6, 10, 48, 1, 40),
    ],
    "boar": [
        (2, 26, 80, 84), (58, 40, 94, 76), (14, 84, 62, 98, 68), (11, 20, 70, 18, 99), (11, 60, 70, 62, 99),
        (9, 72, 46, 70, 28), (4, 6, 48, 0, 34),
    ],
    "cat": [
        (14, 48, 80, 76), (70, 32, 99, 60), (9, 24, 66, 14, 99), (9, 34, 66, 38, 99), (9, 68, 66, 80, 99),
        (7, 20, 58, 5, 44, 4, 22, 14, 8), (7, 78, 40, 75, 24), (7, 91, 40, 94, 24),
    ],
    "crane": [
        (12, 34, 68, 66), (62, 2, 82, 18), (8, 58, 46, 70, 32, 70, 10), (4, 78, 10, 99, 16),
        (4, 36, 60, 32, 99), (4, 46, 60, 54, 80, 48, 99), (12, 22, 50, 2, 66),
    ],
    "hare": [
        (10, 46, 74, 99), (58, 32, 96, 62), (54, 0, 68, 42), (70, 0, 83, 40), (0, 70, 18, 88),
        (10, 66, 70, 76, 98),
    ],
    "tortoise": [
        (4, 46, 76, 92), (78, 58, 99, 76), (11, 66, 78, 86, 68), (12, 18, 82, 12, 99), (12, 58, 82, 64, 99),
    ],
}  # fmt: skip
COATS: dict[str, tuple[Colour, Colour]] = {
    "red": ((168, 84, 44), (168, 84, 44)),
    "dark": ((62, 52, 54), (62, 52, 54)),
    "striped": ((206, 200, 190), (48, 44, 46)),
    "spotted": ((214, 152, 62), (74, 46, 30)),
}
NIGHT_SHARE = 0.25
_SPRITE = 100


class Pose(NamedTuple):
    """Where an animal stands, in pixels of the canvas."""

    left: int
    top: int
    side: int
    faces_left: bool

    @property
    def box(self) -> Box:
        return self.left / CANVAS, self.top / CANVAS, self.side / CANVAS, self.side / CANVAS


def draw_pose(rng: np.random.Generator) -> Pose:
    side = int(rng.integers(38, 56))
    left, feet = int(rng.integers(2, CANVAS - side - 1)), int(rng.integers(72, CANVAS - 1))
    return Pose(left, feet - side, side, bool(rng.integers(2)))


def scene(habitat: str, rng: np.random.Generator) -> Image.Image:
    """One camera's fixed view: its habitat's colours and plants, in a layout and a tint of its own."""
    sky, hills, ground, plant = (np.array(each) + rng.normal(0, 11, 3) for each in HABITATS[habitat])
    horizon, y = rng.uniform(30, 52), np.arange(CANVAS)[:, None, None]
    ridge = horizon - 10 - 6 * smooth_noise(rng, 5, 1)[..., None]
    clouds = 14 * smooth_noise(rng, 4, 10)[..., None].clip(0)
    grass = 7 * smooth_noise(rng, 6, 16)[..., None] + 4 * smooth_noise(rng, 40, 48)[..., None]
    view = np.where(y > horizon, ground + grass, hills + (sky + clouds - hills) * (ridge - y).clip(0, 1))

    # Plants and rocks are drawn at twice the size, which smooths their edges.
    image = Image.fromarray(view.clip(0, 255).astype(np.uint8)).resize((2 * CANVAS, 2 * CANVAS))
    draw = ImageDraw.Draw(image)
    for foot in np.sort(2 * horizon + rng.uniform(4, 56, rng.integers(4, 8))):
        x, tall = rng.uniform(0, 2 * CANVAS), rng.uniform(44, 84)
        if rng.random() < 0.3:
            stone = tuple((0.5 * hills + rng.uniform(40, 90)).astype(int))
            draw.chord((x - tall / 4, foot - tall / 5, x + tall / 4, foot + tall / 5), 180, 360, stone)
        else:
            _plant(draw, habitat, x, foot, tall, tuple((plant * rng.uniform(0.8, 1.25)).astype(int)))
    return image.reduce(2)


def _plant(
    draw: ImageDraw.ImageDraw, habitat: str, x: float, foot: float, tall: float, leaf: tuple[int, ...]
) -> None:
    def at(*points: tuple[float, float]) -> list[tuple[float, float]]:
        return [(x + across * tall, foot - up * tall) for across, up in points]

    if habitat == "desert":
        draw.line(at((0, 0), (0, 0.8)), leaf, 9)
        draw.line(at((-0.2, 0.65), (-0.2, 0.35), (0.2, 0.35), (0.2, 0.55)), leaf, 6, joint="curve")
        return
    draw.line(at((0, 0), (0, 0.7)), (88, 64, 46), 5)
    if habitat == "tundra":
        for base in (0.15, 0.45):
            draw.polygon(at((base / 3 - 0.33, base), (0.33 - base / 3, base), (0, base + 0.6)), leaf)
    else:
        draw.ellipse(
            at((-0.34, 1.15), (0.34, 0.45)) if habitat == "forest" else at((-0.5, 0.86), (0.5, 0.64)), leaf
        )


def silhouette(body: str, pose: Pose) -> Image.Image:
    """The animal's mask on the canvas: 0 or 255."""
    mask = Image.new("L", (CANVAS, CANVAS))
    mask.paste(_posed(_outline(body), pose).point(lambda v: 255 * (v >= 96)), (pose.left, pose.top))
    return mask


def photograph(
    view: Image.Image, animal: tuple[str, str, Pose] | None, rng: np.random.Generator
) -> Image.Image:
    """One frame. At night it is dim, grainy and nearly grey, so the coat is hard to make out."""
    frame = view.copy()
    if animal:
        body, coat, pose = animal
        frame.paste(_posed(_fur(coat), pose), (pose.left, pose.top), _posed(_outline(body), pose))
    light, colour, grain = rng.uniform(0.85, 1.1), 1.0, 3.0
    if rng.random() < NIGHT_SHARE:
        light, colour, grain = rng.uniform(0.45, 0.65), 0.35, 7.0
    pixels = np.asarray(Image.blend(frame.convert("L").convert("RGB"), frame, colour), np.float32)
    noise = grain * rng.standard_normal((CANVAS, CANVAS, 1), dtype=np.float32)
    return Image.fromarray((light * pixels + noise).clip(0, 255).astype(np.uint8))


def _posed(sprite: Image.Image, pose: Pose) -> Image.Image:
    sprite = sprite.resize((pose.side, pose.side), Image.Resampling.BILINEAR)
    return sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if pose.faces_left else sprite


@cache
def _outline(body: str) -> Image.Image:
    outline = Image.new("L", (_SPRITE, _SPRITE))
    draw = ImageDraw.Draw(outline)
    for shape in BODIES[body]:
        if len(shape) == 4:
            draw.ellipse(shape, 255)
        else:
            draw.line(shape[1:], 255, shape[0], joint="curve")
    return outline


@cache
def _fur(coat: str) -> Image.Image:
    y, x = np.mgrid[:_SPRITE, :_SPRITE]
    stripes = np.sin((x + 0.25 * y) / 2.6) > 0.2
    spots = np.sin(x / 3.2) * np.sin(y / 3.2) > 0.45
    fur = np.array(COATS[coat])[(stripes if coat == "striped" else spots).astype(int)]
    return Image.fromarray((fur * (1.15 - 0.3 * y[..., None] / _SPRITE)).astype(np.uint8))
