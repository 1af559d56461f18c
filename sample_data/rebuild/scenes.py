"""Backdrops and whole scenes."""

from __future__ import annotations

from random import Random
from typing import NamedTuple

import numpy as np

from sample_data.rebuild import objects
from sample_data.rebuild.canvas import Canvas, mix
from sample_data.rebuild.objects import CREAM, INK, PAINTS


class Light(NamedTuple):
    sky: tuple[str, str, str]  # from the top to the horizon
    hills: str
    water: str


DAY = Light(("#4f9fdc", "#a6d4f0", "#f4f1de"), "#2f6b6b", "#1f6f9c")
DAWN = Light(("#6f8fcb", "#f0bfb4", "#ffe3ac"), "#474a7d", "#35598f")
DUSK = Light(("#33407e", "#b8709a", "#ffbf80"), "#2b2850", "#26305f")
LIGHTS = (DAY, DAWN, DUSK)

# Label ids, as the Cityscapes dataset numbers them.
EGO_VEHICLE, ROAD, SIDEWALK, BUILDING, POLE = 1, 7, 8, 11, 17
TRAFFIC_LIGHT, TRAFFIC_SIGN, VEGETATION, SKY, PERSON, CAR = 19, 20, 21, 23, 24, 26


def _sky(canvas: Canvas, light: Light, horizon: float, random: Random, id: int = 0) -> None:
    canvas.gradient(0, horizon, light.sky, id)
    for place in range(4):
        x, y = (place + random.random()) / 4 * canvas.width, random.uniform(0.15, 0.5) * horizon
        pen = canvas.pen(id, x, y, random.uniform(0.1, 0.22) * canvas.width)
        objects.cloud(pen, mix(light.sky[1], "#ffffff", 0.55))


def lake(canvas: Canvas, light: Light, random: Random, *, meadow: bool = False) -> None:
    """Mountains behind water, or behind grass. All of it is background."""
    height, width, pen = canvas.height, canvas.width, canvas.pen()
    horizon = 0.66 * height
    _sky(canvas, light, horizon, random)
    pen.ellipse("#fff3d1", random.uniform(0.2, 0.8) * width, 0.38 * height, 0.06 * height)
    along = np.linspace(0, 1, 400)
    for rise, nearness in ((0.2, 0.3), (0.13, 0.52), (0.065, 0.78)):
        waves = sum(
            np.sin(along * 7 * 2.1**octave + random.uniform(0, 7)) / 2.3**octave
            for octave in range(5)
        )
        ridge = np.c_[along * width, horizon - height * rise * (1 + 0.3 * waves)]
        colour = mix(light.sky[1], light.hills, nearness)
        pen.polygon(colour, [(0, horizon), *ridge, (width, horizon)])
    for _ in range(70):
        x = random.choice((0.1, 0.85)) + random.gauss(0, 0.09)
        size = random.uniform(0.025, 0.06) * height
        objects.fir(canvas.pen(0, x * width, horizon, size), light.hills)
    near = "#4c8c4a" if meadow else light.water
    far = mix(light.sky[1], near, 0.35)
    canvas.gradient(horizon, height, (far, near))
    for _ in range(60):
        depth = random.uniform(0.04, 1)
        x, y = random.random() * width, horizon + depth * (height - horizon)
        length = (0.01 + 0.04 * depth) * width * random.uniform(0.5, 1)
        pen.ellipse(mix(mix(far, near, depth), CREAM, 0.16), x, y, length, 0.002 * height)


def _houses(canvas: Canvas, ground: float, random: Random) -> None:
    walls = ["#e8c9a0", "#d98e73", "#a9bfc9", "#f0dfc0", "#b9746a", "#9db59a", "#c9b3cf"]
    random.shuffle(walls)
    x = -random.uniform(0, 60)
    while x < canvas.width:
        columns, floors = random.randint(3, 5), random.randint(3, 6)
        width, top = columns * 30 + 14, -(floors * 40 + 22)
        wall = walls.pop(0)
        walls.append(wall)
        pen = canvas.pen(BUILDING, x, ground)
        pen.rectangle(wall, 0, top, width, 0)
        pen.rectangle(mix(wall, INK, 0.4), -3, top - 6, width + 3, top)
        if random.random() < 0.5:
            pen.polygon("#8c4a43", [(-3, top - 6), (width / 2, top - 38), (width + 3, top - 6)])
        for floor, column in np.ndindex(floors - 1, columns):
            left, upper = 14 + column * 30, top + 14 + floor * 40
            pen.rectangle(CREAM, left - 2, upper - 2, left + 18, upper + 26)
            glass = random.choice(("#4d6a86", "#4d6a86", "#6f93b3", "#ffd98a"))
            pen.rectangle(glass, left, upper, left + 16, upper + 23)
        pen.rectangle("#4d6a86", 12, -38, width - 44, -8)
        pen.rectangle(random.choice(PAINTS), 8, -46, width - 40, -36)
        pen.rectangle("#6e4a2b", width - 32, -38, width - 12, 0)
        x += width


def _street_furniture(canvas: Canvas, kerb: float, random: Random) -> None:
    places = [(place + random.uniform(0.3, 0.7)) * canvas.width / 6 for place in range(6)]
    random.shuffle(places)
    for x in places[2:]:
        pen = canvas.pen(VEGETATION, x, kerb, random.uniform(120, 170))
        objects.tree(pen, random.choice(("#4c8c4a", "#3d7a55", "#7a9e3f")))
    signal, sign = (canvas.pen(POLE, x, kerb) for x in places[:2])
    for pen in (signal, sign):
        pen.rectangle("#4b5162", -2, -110, 2, 0)
    signal = signal.with_id(TRAFFIC_LIGHT)
    signal.rectangle(INK, -9, -152, 9, -104)
    for y, lamp in ((-143, "#e5484d"), (-128, "#f3a712"), (-113, "#46c37b")):
        signal.ellipse(lamp, 0, y, 5.5)
    sign = sign.with_id(TRAFFIC_SIGN)
    sign.ellipse("#d6333f", 0, -116, 15)
    sign.rectangle(CREAM, -10, -119, 10, -113)


def street(random: Random, light: Light) -> Canvas:
    """A 1024x512 street whose ids are Cityscapes label ids."""
    canvas = Canvas(512, 1024)
    _sky(canvas, light, 330, random, SKY)
    _houses(canvas, 330, random)
    canvas.gradient(330, 360, ("#c9c2b8", "#ddd6ca"), SIDEWALK)
    canvas.pen(SIDEWALK).rectangle("#a39d96", 0, 355, 1024, 360)
    canvas.gradient(360, 512, ("#6b7080", "#4b5060"), ROAD)
    for dash in range(-random.randrange(90), 1024, 110):
        canvas.pen(ROAD).rectangle(CREAM, dash, 420, dash + 56, 424)
    _street_furniture(canvas, 352, random)
    for place in random.sample(range(40, 1000, 45), 5):
        pen = canvas.pen(PERSON, place, 350, random.uniform(52, 62))
        objects.person(pen.mirrored(random.random() < 0.5), random.choice(PAINTS))
    paints = iter(random.sample(PAINTS, 4))
    for ground, length, oncoming in ((404, 170, True), (472, 230, False)):
        for x in (random.uniform(130, 380), random.uniform(640, 900)):
            canvas.pen(ROAD, x, ground, length).ellipse("#414655", 0, 0, 0.52, 0.025)
            pen = canvas.pen(CAR, x, ground, length).mirrored(oncoming)
            objects.car(pen, next(paints), estate=random.random() < 0.4)
    canvas.pen(EGO_VEHICLE).ellipse(INK, 512, 540, 520, 48)
    return canvas


def studio(random: Random, paint: str) -> Canvas:
    """A 1918x1280 car on a turntable. The car has id 1."""
    canvas = Canvas(1280, 1918)
    canvas.gradient(0, 800, ("#dfe3ea", "#f7f8fa", "#eceef2"))
    canvas.gradient(800, 1280, ("#d9dce3", "#f1f2f5"))
    canvas.pen().ellipse("#c3c7d1", 959, 972, 880, 140)
    canvas.pen().ellipse("#e6e8ed", 959, 960, 880, 140)
    place = (959 + random.uniform(-40, 40), 960, random.uniform(1300, 1500))
    for ring in np.linspace(0, 1, 24):
        shade = mix("#e6e8ed", "#8b90a0", ring)
        canvas.pen(0, *place).ellipse(shade, 0, -0.005, 0.55 - 0.1 * ring, 0.045 - 0.03 * ring)
    pen = canvas.pen(1, *place).mirrored(random.random() < 0.5)
    objects.car(pen, paint, estate=random.random() < 0.5)
    return canvas


def portrait(random: Random, name: str) -> Canvas:
    """A small picture of one balloon, boat or car."""
    height, width = random.choice(((192, 256), (224, 224), (256, 208), (180, 270)))
    canvas = Canvas(height, width)
    lake(canvas, random.choice(LIGHTS), random, meadow=name == "car")
    draw, y = {
        "balloon": (objects.balloon, 0.38),
        "boat": (objects.boat, 0.85),
        "car": (objects.car, 0.85),
    }[name]
    x, size = random.uniform(0.42, 0.58) * width, random.uniform(0.6, 0.8) * min(height, width)
    draw(canvas.pen(1, x, y * height, size).mirrored(random.random() < 0.5), random.choice(PAINTS))
    return canvas
