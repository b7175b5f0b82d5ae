"""Pictures of which a captioner of photos should be unsure: drawings, scans of text and blank photos."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

WIDTH, HEIGHT = 640, 480
WORDS = "the of and to in is that for it as with was on be by at this have from or council report payment year total"


def odd_pictures(count: int, seed: int) -> dict[str, list[Image.Image]]:
    """`count` of each kind."""
    chance = Random(seed)
    kinds: dict[str, list[Callable[[Random], Image.Image]]] = {
        "drawings": [_landscape, _stick_figures, _shapes, _scribble],
        "scans": [_page],
        "blanks": [_one_colour, _lens_cap, _wall],
    }
    return {kind: [makers[n % len(makers)](chance) for n in range(count)] for kind, makers in kinds.items()}


def _colour(chance: Random, least: int = 0, most: int = 255) -> tuple[int, int, int]:
    return chance.randint(least, most), chance.randint(least, most), chance.randint(least, most)


def _point(chance: Random) -> tuple[int, int]:
    return chance.randrange(WIDTH), chance.randrange(HEIGHT)


def _canvas(colour: tuple[int, int, int]) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    picture = Image.new("RGB", (WIDTH, HEIGHT), colour)
    return picture, ImageDraw.Draw(picture)


def _figure(pen: ImageDraw.ImageDraw, chance: Random) -> None:
    x, y, size, ink = chance.randint(80, 560), chance.randint(150, 260), chance.randint(20, 40), _colour(chance, 0, 90)
    pen.circle((x, y - size), size, outline=ink, width=4)
    pen.line((x, y, x, y + 3 * size), ink, 4)
    for side in (-1, 1):
        pen.line((x, y + size, x + 2 * side * size, y + chance.randint(-size, 2 * size)), ink, 4)
        pen.line((x, y + 3 * size, x + side * size, y + 5 * size), ink, 4)


def _stick_figures(chance: Random) -> Image.Image:
    picture, pen = _canvas(_colour(chance, 235))
    for _ in range(chance.randint(1, 3)):
        _figure(pen, chance)
    return picture


def _landscape(chance: Random) -> Image.Image:
    picture, pen = _canvas((chance.randint(120, 200), 210, 250))
    ground, house, tree = chance.randint(300, 380), chance.randint(20, 260), chance.randint(440, 600)
    pen.rectangle((0, ground, WIDTH, HEIGHT), (70, chance.randint(140, 200), 70))
    pen.circle((chance.randrange(WIDTH), 70), 45, "gold")
    pen.rectangle((house, ground - 110, house + 150, ground + 20), _colour(chance, 120), "black", 3)
    pen.polygon([(house - 20, ground - 110), (house + 75, ground - 190), (house + 170, ground - 110)], "firebrick")
    pen.rectangle((house + 55, ground - 50, house + 95, ground + 20), "saddlebrown")
    pen.rectangle((tree - 12, ground - 100, tree + 12, ground + 10), "saddlebrown")
    pen.circle((tree, ground - 130), 60, "darkgreen")
    _figure(pen, chance)
    return picture


def _shapes(chance: Random) -> Image.Image:
    picture, pen = _canvas(_colour(chance, 180))
    for _ in range(chance.randint(2, 9)):
        circle = (_point(chance), chance.randint(30, 110))
        pen.regular_polygon(circle, chance.choice([3, 4, 5, 40]), chance.randrange(90), _colour(chance), "black")
    return picture


def _scribble(chance: Random) -> Image.Image:
    picture, pen = _canvas(_colour(chance, 230))
    for _ in range(chance.randint(2, 6)):
        pen.line([_point(chance) for _ in range(8)], _colour(chance, 0, 160), chance.randint(2, 7), "curve")
    return picture


def _page(chance: Random) -> Image.Image:
    paper, size = _colour(chance, 225), chance.randint(12, 30)
    picture, font = Image.new("RGB", (620, 877), paper), ImageFont.load_default(size)
    for top in range(60, chance.randint(400, 820), size * 3 // 2):
        line = " ".join(chance.choices(WORDS.split(), k=220 // size))
        ImageDraw.Draw(picture).text((50, top), line, _colour(chance, 0, 50), font)
    askew = picture.rotate(chance.uniform(-3, 3), Image.Resampling.BICUBIC, fillcolor=paper)
    return _with_noise(askew.filter(ImageFilter.GaussianBlur(chance.uniform(0, 1))), chance)


def _one_colour(chance: Random) -> Image.Image:
    return _canvas(chance.choice([(0, 0, 0), (255, 255, 255), _colour(chance), _colour(chance)]))[0]


def _lens_cap(chance: Random) -> Image.Image:
    return _with_noise(_canvas(_colour(chance, 0, 25))[0], chance)


def _wall(chance: Random) -> Image.Image:
    light = Image.linear_gradient("L").rotate(chance.choice([0, 90, 180, 270])).resize((WIDTH, HEIGHT))
    return _with_noise(Image.composite(_canvas(_colour(chance, 200))[0], _canvas((150, 150, 150))[0], light), chance)


def _with_noise(picture: Image.Image, chance: Random) -> Image.Image:
    pixels = np.asarray(picture)
    noise = np.random.default_rng(chance.getrandbits(32)).normal(0, chance.uniform(1, 8), pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))
