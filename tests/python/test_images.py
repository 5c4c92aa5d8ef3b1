"""Decoding against Pillow, and tiling against Pillow and transformers' recorded tiles."""

import io
import json
import random
import struct
import subprocess
import zlib

import numpy as np
import PIL
import pytest
from PIL import Image, ImageOps
from tiling_cases import (
    AREA,
    BICUBIC,
    BILINEAR,
    CROP,
    GRID,
    LANCZOS,
    RECORDING,
    RULES,
    Rule,
    fingerprint,
    noise,
)

SIZE = (37, 22)
INVALID_ARGUMENT, BAD_MODEL = 1, 4


@pytest.fixture
def drive(build_dir, tmp_path):
    """For each file, its pixels and the rest of its sizes, or the line of its error."""

    def run(words, files):
        paths = [tmp_path / str(i) for i in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            path.write_bytes(content)
        command = [build_dir / "tests/image", *map(str, words), *paths]
        done = subprocess.run(command, capture_output=True, check=True, timeout=60)
        assert done.stderr == b""
        output = io.BytesIO(done.stdout)
        return [read_result(output) for _ in files]

    return run


def read_result(output):
    line = output.readline().decode()
    if line.startswith("error"):
        return line
    width, height, *rest = map(int, line.split())
    return np.frombuffer(output.read(width * height * 3), np.uint8).reshape(height, width, 3), rest


@pytest.fixture
def decode(drive):
    return lambda *files: [r if isinstance(r, str) else r[0] for r in drive(["decode"], files)]


@pytest.fixture
def cut(drive):
    def run(rule, pictures):
        grids = ",".join(f"{width}x{height}" for width, height in rule.grids)
        words = [rule.kind, rule.filter, rule.tile_size, rule.edge, int(rule.whole_only), grids]
        return drive(words, [save(Image.fromarray(p), "PNG", compress_level=0) for p in pictures])

    return run


def picture(mode="RGB"):
    if mode in ("RGBA", "CMYK", "LA"):
        return Image.frombytes(mode, SIZE, noise(SIZE, len(mode)).tobytes())
    return Image.fromarray(noise(SIZE)).convert(mode)


def save(source, kind, **options):
    file = io.BytesIO()
    source.save(file, kind, **options)
    return file.getvalue()


def as_pillow_sees(file):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    white = Image.new("RGBA", upright.size, "white")
    return np.asarray(Image.alpha_composite(white, upright).convert("RGB"))


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F] = "a maker"
    tags[0x112] = orientation
    return tags.tobytes()


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def raw_png(size, depth, colour_type, lines, interlaced=False, after=b""):
    header = struct.pack(">IIBBBBB", *size, depth, colour_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + line.tobytes() for line in lines))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + after
    return b"\x89PNG\r\n\x1a\n" + chunks + png_chunk(b"IEND", b"")


def interlaced_png():
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)]
    passes += [(0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    lines = [line for x, y, dx, dy in passes for line in noise(SIZE, 4)[y::dy, x::dx]]
    return raw_png(SIZE, 8, 6, lines, interlaced=True)


def ycck_jpeg():
    file = bytearray(save(picture("CMYK"), "JPEG"))
    file[file.index(b"Adobe") + 11] = 2  # the colour transform
    return bytes(file)


SOUND_FILES = {
    "jpeg": save(picture(), "JPEG"),
    "jpeg-444": save(picture(), "JPEG", subsampling=0),
    "jpeg-progressive": save(picture(), "JPEG", progressive=True),
    "jpeg-grey": save(picture("L"), "JPEG"),
    "jpeg-cmyk": save(picture("CMYK"), "JPEG"),
    "jpeg-ycck": ycck_jpeg(),
    "jpeg-trailer": save(picture(), "JPEG") + b"a phone's video clip",
    "jpeg-stray-bytes": save(picture(), "JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "jpeg-xmp": save(picture(), "JPEG", xmp=b"<x/>", exif=exif(6)),
    "jpeg-bad-orientation": save(picture(), "JPEG", exif=exif(9)),
    "png": save(picture(), "PNG"),
    "png-alpha": save(picture("RGBA"), "PNG"),
    "png-bilevel": save(picture("1"), "PNG"),
    "png-grey": save(picture("L"), "PNG"),
    "png-grey-alpha": save(picture("LA"), "PNG"),
    "png-grey-key": save(picture("L"), "PNG", transparency=picture("L").getpixel((0, 0))),
    "png-colour-key": save(picture(), "PNG", transparency=picture().getpixel((0, 0))),
    "png-palette": save(picture().quantize(13), "PNG"),
    "png-palette-alpha": save(picture("P"), "PNG", transparency=bytes(range(200))),
    "png-16": raw_png(SIZE, 16, 2, noise(SIZE, 6)),
    "png-16-alpha": raw_png(SIZE, 16, 6, noise(SIZE, 8)),
    "png-interlaced": interlaced_png(),
    "png-spare-row": raw_png((37, 21), 8, 2, noise(SIZE)),
    "png-late-exif": raw_png(SIZE, 8, 2, noise(SIZE), after=png_chunk(b"eXIf", exif(8)[6:])),
    "webp": save(picture(), "WEBP"),
    "webp-lossless": save(picture(), "WEBP", lossless=True),
    "webp-alpha": save(picture("RGBA"), "WEBP", exif=exif(3)),
    "webp-lossless-alpha": save(picture("RGBA"), "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", SOUND_FILES)
def test_decodes_as_pillow_does(decode, name):
    np.testing.assert_array_equal(*decode(SOUND_FILES[name]), as_pillow_sees(SOUND_FILES[name]))


def test_16_bit_grey_is_scaled_where_pillow_would_clip_it(decode):
    levels = noise(SIZE, 2)
    np.testing.assert_array_equal(*decode(raw_png(SIZE, 16, 0, levels)), levels[..., [0, 0, 0]])


def test_every_level_and_alpha_composites_as_in_pillow(decode):
    file = save(Image.fromarray(np.dstack(np.indices((256, 256), np.uint8))), "PNG")
    np.testing.assert_array_equal(*decode(file), as_pillow_sees(file))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_all_orientations(decode, kind):
    files = [save(picture(), kind, exif=exif(n, order)) for n in range(1, 9) for order in "<>"]
    results = decode(*files)
    assert len({pixels.tobytes() for pixels in results}) == 8
    for file, pixels in zip(files, results, strict=True):
        np.testing.assert_array_equal(pixels, as_pillow_sees(file))


def test_photos_come_out_upright(decode, outside_data):
    files = [(outside_data / f"images/Portrait_{n}.jpg").read_bytes() for n in range(1, 9)]
    results = decode(*files)
    np.testing.assert_array_equal(results[6], as_pillow_sees(files[6]))
    for pixels in results:  # they differ in a digit, and by having been compressed
        assert np.abs(pixels[::9, ::9].astype(int) - results[0][::9, ::9]).mean() < 5


def jpeg_claiming(width, height):
    file = bytearray(SOUND_FILES["jpeg"])
    struct.pack_into(">HH", file, file.index(b"\xff\xc0") + 5, height, width)
    return bytes(file)


def webp_claiming(width, height):
    file = bytearray(SOUND_FILES["webp"])
    struct.pack_into("<HH", file, 26, width, height)
    return bytes(file)


def jpeg_of_many_scans():
    """Repeats a first scan that has no bits left to refine, which the format allows."""
    file = bytearray(SOUND_FILES["jpeg-progressive"])
    start = file.index(b"\xff\xda")
    file[start + 13] = 0
    return bytes(file[:start] + file[start : file.index(b"\xff\xc4", start)] * 65 + b"\xff\xd9")


def png_with_surplus(interlaced):
    """After its one pixel come 4 MB of zeros, which a larger file could make gigabytes."""
    return raw_png((1, 1), 8, 0, [np.zeros(4 << 20, np.uint8)], interlaced)


REFUSED_FILES = [
    (b"", "is empty"),
    (b"\xff", "not recognised; use JPEG, PNG or WebP"),
    (b"some words about a picture", "not recognised"),
    *[(save(picture(), kind), f"is {kind},") for kind in ["GIF", "BMP", "TIFF", "PDF"]],
    (b"\0\0\0\x1cftypavif\0\0\0\0", "is AVIF,"),
    (b"\0\0\0\x18ftypheic\0\0\0\0", "is HEIC,"),
    (b'<?xml version="1.0"?>\n<svg width="1"/>', "is SVG,"),
    (b"\n<!DOCTYPE HTML><body><svg/>", "is HTML,"),
    (save(picture(), "WEBP", save_all=True, append_images=[picture("L")]), "an animation"),
    (jpeg_claiming(9000, 8000), "9000 x 8000 pixels is past the limit of 67108864"),
    (webp_claiming(16000, 16000), "16000 x 16000 pixels is past the limit"),
    (raw_png((2**31 - 1, 2**31 - 1), 8, 2, []), "past the limit"),
    (raw_png((1, 65536), 8, 2, []), "65535 a side"),
    (jpeg_claiming(800, 800), "JPEG file is damaged"),
    (jpeg_of_many_scans(), "more than 64 scans"),
    (raw_png(SIZE, 8, 2, noise(SIZE)[:5]), "PNG file is damaged"),
    (SOUND_FILES["png"][:99] + b"oops" + SOUND_FILES["png"][103:], "PNG file is damaged"),
    (png_with_surplus(False), "more data than its pixels need"),
    (png_with_surplus(True), "damaged: it has more data"),
    (webp_claiming(0, 0), "WebP file is damaged"),
]


@pytest.mark.parametrize(("file", "cause"), REFUSED_FILES, ids=[c for _, c in REFUSED_FILES])
def test_refusals_name_the_cause(decode, file, cause):
    (line,) = decode(file)
    assert line.startswith(f"error {INVALID_ARGUMENT} ")
    assert cause in line


@pytest.mark.parametrize("name", ["jpeg", "jpeg-progressive", "png", "webp", "webp-lossless"])
def test_a_file_that_is_cut_short_is_refused(decode, name):
    file = SOUND_FILES[name]
    for line in decode(*(file[:length] for length in range(16, len(file) - 8, 53))):
        assert "cut short" in line or "damaged" in line


def test_a_million_empty_segments_do_not_stall_a_jpeg(decode):
    file = SOUND_FILES["jpeg-xmp"]
    padded = file[:2] + b"\xff\xe1\0\2" * 1_000_000 + file[2:]
    np.testing.assert_array_equal(*decode(padded), as_pillow_sees(file))


def test_only_the_images_own_scans_count(decode):
    many = b"\xff\xda\0\2" * 100
    file = save(picture(), "JPEG", progressive=True, comment=many, restart_marker_rows=1) + many
    np.testing.assert_array_equal(*decode(file), as_pillow_sees(file))


def test_random_damage_gives_pixels_or_an_error(decode):
    chance = random.Random(1)
    files = [bytearray(file) for file in SOUND_FILES.values() for _ in range(12)]
    for file in files:
        file[chance.randrange(min(len(file), 200))] = chance.randrange(256)
    errors = [result for result in decode(*files) if isinstance(result, str)]
    assert 0 < len(errors) < len(files)
    assert all(line.startswith(f"error {INVALID_ARGUMENT} ") for line in errors)


@pytest.mark.parametrize("name", RULES)
def test_tiles_match_transformers(cut, name):
    sizes = RULES[name].sizes
    results = cut(RULES[name], map(noise, sizes))
    found = {
        f"{width}x{height}": fingerprint(*grid, pixels)
        for (width, height), (pixels, grid) in zip(sizes, results, strict=True)
    }
    assert found == json.loads(RECORDING.read_text())[name]


@pytest.mark.skipif(PIL.__version__ < "13", reason="older Pillow orders its passes another way")
@pytest.mark.parametrize("resample", [LANCZOS, BILINEAR, BICUBIC])
def test_resampling_matches_pillow(cut, resample):
    chance = random.Random(resample)
    sizes = [(chance.randint(1, 200), chance.randint(1, 200)) for _ in range(30)]
    sizes += [(60, 70), (60, 71), (4, 9000), (9000, 4)]
    pictures = [noise(size) for size in sizes] + [noise((90, 70)) // 128 * 255]
    results = cut(Rule(GRID, resample, 50, 50, grids=((50, 50),)), pictures)
    for source, (pixels, _) in zip(pictures, results, strict=True):
        np.testing.assert_array_equal(
            pixels[:50], Image.fromarray(source).resize((50, 50), resample)
        )


@pytest.mark.parametrize("name", ["llava-1.5", "llava-1.5-padded", "llava-1.6", "smolvlm"])
def test_the_thinnest_images_are_tiled(cut, name):
    lines = [np.full(shape, 200, np.uint8) for shape in [(1, 65535, 3), (65535, 1, 3)]]
    expected = {"llava-1.5-padded": {122, 116, 104}, "llava-1.6": {0, 200}}.get(name, {200})
    for pixels, _ in cut(RULES[name], lines):
        assert set(np.flatnonzero(np.bincount(pixels.ravel()))) == expected


def test_thin_images_stay_within_the_area(cut):
    rule = Rule(AREA, BICUBIC, 8, 0, grids=((640, 640),))
    results = cut(rule, map(noise, [(65535, 1), (1, 65535), (9, 1), (5, 5)]))
    assert [pixels.shape[:2] for pixels, _ in results] == [(8, 80), (80, 8), (16, 40), (16, 32)]


def test_unusable_rules_are_the_models_fault(cut):
    rules = [Rule(CROP, 0, 28, 28), Rule(CROP, BICUBIC, 0, 28), Rule(CROP, BICUBIC, 28, 0)]
    rules += [Rule(GRID, BICUBIC, 28, 28), Rule(GRID, BICUBIC, 28, 28, grids=((28, 30),))]
    rules += [Rule(AREA, BICUBIC, 8, 0, grids=(areas,)) for areas in [(1, 63), (0, 64), (99, 98)]]
    for rule in rules:
        assert cut(rule, [noise(SIZE)])[0].startswith(f"error {BAD_MODEL} ")
