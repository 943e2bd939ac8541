"""Seeded random programs of Pillow calls, which write down all that they can observe."""

import copy
import hashlib
import io
import pickle
import random
import re
import warnings

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat

from tests.support import photo


def random_file(rng):
    height, width = rng.choice(
        [(rng.randint(1, 20), rng.randint(1, 20)), (290, 2), *[None] * 6]
    ) or (
        rng.randint(40, 130),
        rng.randint(40, 130),
    )
    image = Image.fromarray(photo(height, width, rng.randrange(9), rng.choice([5, 25, 90])))
    kind = rng.choice(["JPEG"] * 9 + ["PNG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "MPO"])
    modes = {"JPEG": ["L", "L", "CMYK"], "PNG": ["L", "P", "RGBA"]}.get(kind, [])
    image, options = image.convert(rng.choice(["RGB"] * 7 + modes)), {}
    if rng.random() < 0.3:
        options["exif"] = Image.Exif()
        options["exif"][274] = rng.randint(0, 9)
    if kind == "JPEG":
        options |= {"quality": rng.choice([3, 50, 90, 100]), "subsampling": rng.randint(0, 2)}
        odd = [{"progressive": True}, {"optimize": True}, {"restart_marker_blocks": 3}]
        odd += [{"comment": "hello"}, {"icc_profile": b"x" * 70000}, {"dpi": (30, 40)}]
        options |= rng.choice([*odd, {"keep_rgb": True, "subsampling": 0}, *[{}] * 6])
    elif kind == "MPO":
        options |= {"save_all": True, "append_images": [ImageOps.flip(image)]}
    elif kind == "PNG" and image.mode == "RGB" and rng.random() < 0.3:
        options["transparency"] = (1, 2, 3)
    image.save(file := io.BytesIO(), kind, **options)
    return (
        damaged(rng, file.getvalue()) if kind == "JPEG" and rng.random() < 0.35 else file.getvalue()
    )


def damaged(rng, data):
    at = rng.choice([rng.randrange(len(data)), rng.randrange(min(len(data), 640))])
    head, tail, noise = data[:at], data[at:], rng.randbytes(rng.randint(1, 30))
    return rng.choice(
        [
            head,
            data[:-2],
            head + data[-2:],
            head + bytes(len(tail)),
            head + noise + tail,
            head + noise + tail[len(noise) :],
            head + noise[:1] + tail[1:],
            head + bytes([tail[0] ^ 1 << rng.randrange(8)]) + tail[1:],
            head + tail[len(noise) :],
            data + noise * 5000,
        ]
    )


def observe(value):
    if isinstance(value, Image.Image):
        return type(value), value.mode, value.size, repr(value.info), value.format
    if isinstance(value, np.ndarray):
        return (
            value.shape,
            value.dtype,
            value.flags.writeable,
            value.ndim and observe(value.tobytes()),
        )
    if isinstance(value, bytes):
        return hashlib.sha1(value).hexdigest()
    return [observe(item) for item in value] if isinstance(value, list | tuple) else value


class Program:
    def __init__(self, seed, folder):
        self.rng, self.path = random.Random(seed), folder / f"{seed}.img"
        self.images, self.streams, self.later = [], [], []

    def run(self, more_calls=()):
        """Gives a line for each call: its name, its result or exception, and its warnings."""
        rng, lines = self.rng, []
        calls = [*RECORDED.items()] * 3 + [*OTHERS.items(), *more_calls]
        for step in range(rng.randint(2, 14)):
            name, call = rng.choice(calls) if self.images else ("open", OTHERS["open"])
            self.other = rng.choice(self.images or [None])
            image = self.images[-1] if self.images and rng.random() < 0.7 else self.other
            lines.append(self.attempt(f"{step} {name}", call, image))
        for image in reversed(self.images):
            for name in rng.sample(["tobytes", "every byte", "state"], 3):
                lines.append(self.attempt(f"last {name}", OTHERS[name], image))
        lines.append([stream.closed or stream.tell() for stream in self.streams])
        for thing in self.images + self.streams:
            thing.close()
        return lines

    def attempt(self, name, call, image):
        with warnings.catch_warnings(record=True) as given:
            warnings.simplefilter("always")
            try:
                result = call(self, image)
            except Exception as error:
                result = type(error), re.sub("0x[0-9a-fA-F]+", "", str(error))
        if isinstance(result, Image.Image):
            self.images.append(result)
        told = [str(each.message) for each in given if each.category is not ResourceWarning]
        return name, observe(result), told

    def open(self):
        data, way = random_file(self.rng), self.rng.randrange(4)
        if way == 3:
            return Image.fromarray(photo(self.rng.randint(50, 90), self.rng.randint(50, 90)))
        path = self.path.with_suffix(f".{len(self.images)}")
        path.write_bytes(data)
        if way:
            self.streams.append(io.BytesIO(data) if way == 1 else path.open("rb"))
        return Image.open(self.streams[-1] if way else path)

    def pick(self, *choices):
        return self.rng.choice(choices)

    def usually(self, usual, *odd):
        return usual if self.rng.random() < 0.85 else self.rng.choice(odd)

    def size(self, image):
        width, height = self.rng.randint(1, 140), self.rng.randint(1, 140)
        odd = [image.size, (image.width, height), (width, image.height), [width, height], (0, 3)]
        return self.usually((width, height), *odd, (3.5, 4), (np.int64(width), height), (5,), None)

    def box(self, image):
        xs, ys = (sorted(self.rng.randint(0, side) for _ in "ab") for side in image.size)
        box = left, top, right, bottom = xs[0], ys[0], xs[1], ys[1]
        odd = [(-5, top, right, bottom + 90), (left, -9, right + 70, bottom), (900, 900, 905, 905)]
        return self.usually(box, *odd, (left + 0.5, top, right + 0.7, bottom), box[::-1], None)

    def resample(self, *usual):
        return self.usually(self.pick(*usual), None, 9, "bilinear", 2.0, True, Image.Resampling.BOX)

    def color(self):
        return self.pick(
            None, 0, 77, (200, 30, 90), (1, 2, 3, 4), (300, -4, 5), "teal", 1.5, [1, 2, 3]
        )

    def factor(self):
        return self.usually(self.rng.uniform(0, 2), 0, 1, -0.7, 40.0, np.float32(0.3), None, 1e30)

    def matrix(self):
        drawn = [self.rng.uniform(-0.6, 0.6) for _ in range(6)]
        a, b, c, d, e, f = drawn
        usual = [(1 + a, b, 30 * c, d, 1 + e, 30 * f), (1, b, 0, 0, 1, 0), (1, 0, 0, d, 1, 0)]
        usual += [[1, 0, 50 * c, 0, 1, 0], (1, 0, 0, 0, 1, 7), (1 + a, 0, c, 0, e - 1, 50)]
        return self.usually(
            self.pick(*usual), (1, 0), (0,) * 6, (900, 1, 0, 2, 800, 0), np.array(drawn)
        )

    def enhancer(self, image):
        return getattr(ImageEnhance, self.pick("Brightness", "Contrast", "Color", "Sharpness"))(
            image
        )

    def levels(self, image):
        table = [self.rng.randrange(256) for _ in range(256 * len(image.getbands()))]
        return self.usually(table, lambda n: n * 1.3, lambda n: n // 2, table[1:], np.array(table))

    def blur(self):
        radius = self.usually(self.rng.uniform(0.02, 3), 0, 0.011, 2, 63, 200, (1, 2), (0, 1), -1)
        return ImageFilter.GaussianBlur(radius)

    def saved(self, image):
        image.save(file := io.BytesIO(), self.pick("PNG", "JPEG", "BMP", "TIFF"))
        return file.getvalue()

    def defer(self, make, use):
        """Keeps something that refers to an image, for use after other calls."""
        made = make()
        self.later.append(lambda: use(made))


def state(_, image):
    public = {key for key in vars(image) if not key.startswith("_")}
    return sorted(public), repr(getattr(image, "tile", None)), not getattr(image, "fp", None)


def leave(_, image):
    with image:
        pass


def only_load(_, image):
    image.load()


RECORDED = {
    "load": only_load,
    "convert": lambda p, i: i.convert(p.usually(p.pick("RGB", "L"), "RGBA", "P", "HSV", None, "?")),
    "copy": lambda p, i: p.pick(i.copy, lambda: copy.copy(i))(),
    "crop": lambda p, i: i.crop(p.box(i)),
    "resize": lambda p, i: i.resize(p.size(i), resample=p.resample(*range(6))),
    "transpose": lambda p, i: i.transpose(p.usually(p.rng.randrange(7), 7, -1, None, 1.0)),
    "rotate": lambda p, i: i.rotate(
        p.usually(p.rng.uniform(-180, 180), 0, 90, 180, 45),
        p.resample(0, 2, 3),
        expand=p.pick(0, 1),
        fillcolor=p.color(),
    ),
    "affine": lambda p, i: i.transform(
        p.pick(i.size, p.size(i)), 0, p.matrix(), p.resample(0, 2, 3), fillcolor=p.color()
    ),
    "enhance": lambda p, i: p.enhancer(i).enhance(p.factor()),
    "point": lambda p, i: i.point(p.levels(i), p.usually(None, "L", "1", "F")),
    "blur": lambda p, i: i.filter(p.blur()),
    "levels": lambda p, i: p.pick(
        ImageOps.autocontrast,
        ImageOps.equalize,
        ImageOps.invert,
        lambda i: ImageOps.autocontrast(i, 5, preserve_tone=True),
        lambda i: ImageOps.posterize(i, p.rng.randint(0, 8)),
        lambda i: ImageOps.solarize(i, p.rng.uniform(0, 256)),
    )(i),
    "expand": lambda p, i: ImageOps.expand(
        i, p.usually(p.pick(3, (2, 0), (1, 0, 40, 5)), -1, (1, 2, 3), (4,), [1, 2]), fill=p.color()
    ),
    "upright": lambda p, i: ImageOps.exif_transpose(i, in_place=p.usually(False, True)),
}
OTHERS = {
    "open": lambda p, i: p.open(),
    "tobytes": lambda p, i: i.tobytes(),
    "every byte": lambda p, i: i.tobytes("raw", "RGBX" if i.mode == "RGB" else i.mode),
    "state": state,
    "array": lambda p, i: p.pick(np.array, np.asarray)(i),
    "histogram": lambda p, i: (i.histogram(p.usually(None, p.other)), ImageStat.Stat(i).mean),
    "summary": lambda p, i: (i.getextrema(), i.getbbox(), i.getcolors(300), i.readonly),
    "filter": lambda p, i: i.filter(
        p.pick(
            ImageFilter.SMOOTH,
            ImageFilter.SMOOTH(),
            ImageFilter.SHARPEN,
            ImageFilter.MinFilter(),
            3,
        )
    ),
    "resize a box": lambda p, i: i.resize(p.size(i), 3, p.box(i), p.pick(None, 1.0)),
    "reducing gap": lambda p, i: i.resize((9, 8), p.resample(2), reducing_gap=p.pick(2.0, 50, 0)),
    "extent": lambda p, i: i.transform(p.size(i), 1, p.box(i), p.resample(0, 2)),
    "fit": lambda p, i: p.pick(ImageOps.fit, ImageOps.pad, ImageOps.contain)(i, p.size(i)),
    "thumbnail": lambda p, i: i.thumbnail(p.size(i)),
    "draft": lambda p, i: i.draft(p.pick(None, "L", "YCbCr"), p.pick(None, (20, 20))),
    "draw": lambda p, i: ImageDraw.Draw(i).ellipse((2, 3, 30, 40), p.color()),
    "paste": lambda p, i: i.paste(
        p.pick(p.other, p.other, p.color()), p.pick((3, 4), (0, 0, 9, 9))
    ),
    "putpixel": lambda p, i: i.putpixel((0, 0), p.color()),
    "getpixel": lambda p, i: (i.getpixel((0, 0)), type(i.load()), i.load()[0, 0]),
    "putalpha": lambda p, i: i.putalpha(9),
    "putpalette": lambda p, i: i.putpalette(range(255, 0, -1)),
    "blend": lambda p, i: Image.blend(
        p.pick(p.other, i.convert("L").convert("RGB")), i, p.factor()
    ),
    "difference": lambda p, i: ImageChops.difference(i, p.other),
    "channels": lambda p, i: Image.merge(i.mode, i.split()[::-1]),
    "keep access": lambda p, i: p.defer(i.load, lambda access: access.__setitem__((0, 0), 5)),
    "map load": lambda p, i: p.defer(lambda: [*map(type(i).load, [i])], lambda got: got[0][0, 0]),
    "keep pen": lambda p, i: p.defer(
        lambda: ImageDraw.Draw(i), lambda pen: pen.line((0, 0, 50, 40))
    ),
    "keep enhancer": lambda p, i: p.defer(lambda: p.enhancer(i), lambda made: made.enhance(0.6)),
    "degenerate": lambda p, i: p.enhancer(i).degenerate,
    "use what is kept": lambda p, i: [use() for use in p.later][-1],
    "set info": lambda p, i: i.info.update(p.pick({"note": [1]}, {"transparency": (9, 9, 9)})),
    "pickle": lambda p, i: p.pick(copy.deepcopy, lambda i: pickle.loads(pickle.dumps(i)))(i),
    "equal": lambda p, i: (i == p.other, i == i.copy()),
    "save": Program.saved,
    "seek": lambda p, i: i.seek(p.pick(0, 1)),
    "verify": lambda p, i: i.verify(),
    "close": lambda p, i: i.close(),
    "leave": leave,
    "close the stream": lambda p, i: p.streams[-1].close(),
}
