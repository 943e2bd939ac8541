#!/usr/bin/env python3
"""Draws a small labelled data set: FOLDER/images/<shape>/*.jpg and FOLDER/boxes.csv."""

import colorsys
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

from inception_input.files.atomic import atomic_file, write_atomically

WIDTH, HEIGHT = 160, 128
IMAGES_PER_CLASS = 300
# The distances of a shape's corners from its centre, going round.
SHAPES = {
    "circle": [1.0] * 48,
    "cross": [1.0, 0.35, 1.0, 1.0, 0.35, 1.0, 1.0, 0.35, 1.0, 1.0, 0.35, 1.0],
    "square": [1.0] * 4,
    "star": [1.0, 0.4] * 5,
    "triangle": [1.0] * 3,
}


def color(generator: random.Random, darkest: float, brightest: float) -> tuple[int, ...]:
    hsv = generator.random(), generator.uniform(0.2, 0.7), generator.uniform(darkest, brightest)
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(*hsv))


def draw(radii: list[float], generator: random.Random) -> tuple[Image.Image, list[float]]:
    """The picture, and its box as xmin, ymin, xmax, ymax."""
    image = Image.new("RGB", (WIDTH, HEIGHT), color(generator, 0.1, 0.4))
    for _ in range(12):
        x, y = generator.randrange(WIDTH), generator.randrange(HEIGHT)
        ImageDraw.Draw(image).ellipse((x - 25, y - 20, x + 25, y + 20), color(generator, 0.1, 0.5))
    image = image.filter(ImageFilter.GaussianBlur(5))
    size, turn = generator.uniform(26, 42), generator.uniform(0, math.tau)
    left, top = (generator.uniform(size + 10, side - size - 10) for side in (WIDTH, HEIGHT))
    angles = [turn + math.tau * corner / len(radii) for corner in range(len(radii))]
    xs = [
        left + size * radius * math.cos(angle) for radius, angle in zip(radii, angles, strict=True)
    ]
    ys = [
        top + size * radius * math.sin(angle) for radius, angle in zip(radii, angles, strict=True)
    ]
    ImageDraw.Draw(image).polygon(list(zip(xs, ys, strict=True)), color(generator, 0.8, 1.0))
    return image, [min(xs) / WIDTH, min(ys) / HEIGHT, max(xs) / WIDTH, max(ys) / HEIGHT]


def main(folder: Path) -> None:
    generator = random.Random(0)
    rows = []
    for shape, radii in SHAPES.items():
        (folder / "images" / shape).mkdir(parents=True, exist_ok=True)
        for number in range(IMAGES_PER_CLASS):
            image, box = draw(radii, generator)
            name = f"{shape}_{number}.jpg"
            with atomic_file(folder / "images" / shape / name) as file:
                image.save(file, "JPEG", quality=90)
            rows.append(",".join([name, *(f"{edge:.4f}" for edge in box)]) + "\n")
    write_atomically(folder / "boxes.csv", "".join(rows))
    print(f"Drew {len(rows)} images in {folder}; chance accuracy is {1 / len(SHAPES):.0%}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(f"usage: {sys.argv[0]} FOLDER\n{__doc__}")
    main(Path(sys.argv[1]))
