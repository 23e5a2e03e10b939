"""Image files as people save them, and the range of their values from the file to the model."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from marketplace import api
from marketplace.config.reading import ReadOptions
from marketplace.config.settings import ReleaseSettings
from marketplace.data.arrays import from_arrays
from marketplace.data.imagefile import open_image
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.federation.messages import Hello
from marketplace.notes import note
from marketplace.party.policy import local_policy
from marketplace.schema import Schema
from marketplace.wording.notes import worded
from seller_client.seller import Seller

TWELVE_BITS = {"bytes": (0, 255), "integers": (0, 4095), "floats": (0, 1)}


def save(path, values, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = values if isinstance(values, Image.Image) else Image.fromarray(values)
    image.save(path, **options)
    return Path(path)


def layout(shape, windows=None):
    return Schema(kind="images", shape=shape, task="classification", windows=windows)


def pixels(path, shape, windows=None):
    return read(Path(path), ReadOptions()).features(np.arange(1), layout(shape, windows))[0]


def write_png(path, values, colour_type):
    """16 bits a channel, which Pillow cannot write in colour."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + zlib.crc32(content).to_bytes(4)

    head = b"IHDR" + struct.pack(">IIBB3x", values.shape[1], len(values), 16, colour_type)
    body = b"IDAT" + zlib.compress(b"".join(b"\0" + r.astype(">u2").tobytes() for r in values))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(body) + chunk(b"IEND"))
    return Path(path)


def write_tiff(values, compressed):
    """One strip, in the array's own type and byte order. `values` is (height, width, channels)."""
    order, (height, width, channels) = values.dtype.str[0].replace("|", "<"), values.shape
    strip = zlib.compress(values.tobytes()) if compressed else values.tobytes()
    tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if compressed else 1}
    tags |= {262: 1 if channels == 1 else 2, 273: 8 + 2 + 9 * 12 + 4, 277: channels}
    tags |= {279: len(strip), 339: 1 + "uif".index(values.dtype.kind)}
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(tags))
    entries = b"".join(struct.pack(order + "HHIH2x", tag, 3, 1, v) for tag, v in tags.items())
    Path("x.tif").write_bytes(head + entries + bytes(4) + strip)
    return Path("x.tif")


@pytest.mark.parametrize("compressed", [False, True])
def test_a_tiff_gives_its_stored_values_in_either_byte_order(compressed):
    rng = np.random.default_rng(0)
    kinds = [(order + kind, 1) for order in "<>" for kind in ("u2", "i2", "i4", "f4")]
    for kind, channels in [*kinds, ("<u4", 1), ("<u2", 3), (">u2", 3)]:
        values = np.frombuffer(rng.bytes(30 * channels * int(kind[2])), kind).reshape(6, 5, -1)
        values = rng.normal(0, 1e4, values.shape).astype(kind) if "f" in kind else values
        assert np.array_equal(open_image(write_tiff(values, compressed)).values, values), kind
    with pytest.raises(InputError, match="signed bytes"):
        open_image(write_tiff(np.full((2, 2, 1), -5, np.int8), compressed))


def test_one_scene_gives_the_same_pixels_at_every_depth():
    scene = np.random.default_rng(0).random((6, 5, 3))
    grey, twelve = scene[:, :, 0], (scene * 4095).round().astype(np.uint16)
    for path, expected, precision in [
        (save("8.png", (grey * 255).round().astype(np.uint8)), [grey] * 3, 0.5),
        (save("12.png", twelve[:, :, 0]), [grey] * 3, 0.04),
        (save("32.tif", twelve[:, :, 0].astype(np.int32)), [grey] * 3, 0.04),
        (save("float.tif", grey.astype(np.float32)), [grey] * 3, 1e-4),
        (write_png("colour.png", twelve, 2), scene.transpose(2, 0, 1), 0.04),
    ]:
        expected = 255 * np.array(expected)
        assert pixels(path, (3, 6, 5), TWELVE_BITS) == pytest.approx(expected, abs=precision)
        for_encoder = np.asarray(open_image(path).rgb(TWELVE_BITS)).transpose(2, 0, 1)
        assert for_encoder == pytest.approx(expected, abs=0.54)
    array = from_arrays(Path("x"), twelve[None], None)
    found = array.features(np.arange(1), layout((3, 6, 5), TWELVE_BITS))[0]
    assert found == pytest.approx(pixels("colour.png", (3, 6, 5), TWELVE_BITS))


def test_deep_colours_turn_grey_and_lie_on_white_as_8_bit_ones_do():
    values = np.random.default_rng(0).integers(0, 256, (6, 6, 4), dtype=np.uint8)
    deep = write_png("deep.png", values.astype(np.uint16) * 257, 6)
    expected = pixels(save("plain.png", values), (1, 3, 3))
    found = pixels(deep, (1, 3, 3), TWELVE_BITS | {"integers": (0, 65_535)})
    assert found == pytest.approx(expected, abs=1.5)


def test_gaps_in_a_float_image_are_black_and_a_stray_value_is_held():
    path = save("x.tif", np.array([[np.nan, -3.4e38, np.inf, 1e9, 2, 0.5]], np.float32))
    assert pixels(path, (1, 1, 6), TWELVE_BITS).ravel().tolist() == [0, 0, 0, 4096, 510, 127.5]


def test_a_schema_without_windows_reads_as_before_and_warns_of_what_it_loses(caplog):
    for values, expected, warned in [
        (np.array([[0, 385, 386, 65_535]], np.uint16), [0, 1, 2, 255], False),
        (np.array([[-0.1, 0.2, 1, 1.1]], np.float32), [0, 51, 255, 255], False),
        (np.array([[0, 300, 2000, 4000]], np.uint16), [0, 1, 8, 16], True),
        (np.array([[280, 290, 300, 310]], np.float32), [255] * 4, True),
    ]:
        caplog.clear()
        found = pixels(save("x.tif", values), (1, 1, 4))
        assert found.dtype == np.uint8 and found.ravel().tolist() == expected
        assert ("bit depth" in caplog.text) == warned


def test_an_image_is_read_alike_however_it_was_saved():
    rng = np.random.default_rng(0)
    values = rng.choice(np.array([0, 255], np.uint8), (6, 4, 3))
    image, turned = Image.fromarray(values), Image.Exif()
    turned[274] = 6
    clear = np.dstack([values, np.full((6, 4), 255, np.uint8)])
    clear[(values == 255).all(axis=2)] = 0
    for ending in ("PNG", "tga", "qoi", "pcx", "jp2", "dib", "pnm", "sgi"):
        save(f"im/a/plain.{ending}", image)
    save("im/a/misnamed.jpg", image, format="PNG")
    save("im/a/palette.gif", image)
    save("im/a/cmyk.tiff", image.convert("CMYK"))
    save("im/a/clear.png", clear)
    for ending in ("png", "tif", "webp"):
        save(f"im/a/turned.{ending}", np.rot90(values), exif=turned, lossless=True)
    data = read(Path("im"), ReadOptions())
    assert (data.rows, data.shape, data.notes) == (15, (3, 6, 4), [])
    assert (data.features(np.arange(15), layout(data.shape)) == values.transpose(2, 0, 1)).all()


def test_whatever_is_left_out_gets_a_note_that_quotes_no_name(caplog):
    frame = Image.new("L", (4, 4))
    save("im/a/1.JFIF", frame, format="JPEG")
    save("im/a/2.mpo", frame, save_all=True, append_images=[frame])
    Path("im/README.md").touch()
    assert not read(Path("im"), ReadOptions()).notes
    save("im/b/3.tif", frame, save_all=True, append_images=[frame])
    write_png("im/b/4.png", np.zeros((4, 4, 2)), 4)
    for name in ("5.heic", "6.HEIC", "scan.Smith"):
        Path("im/b", name).touch()
    Path("im/b/again").symlink_to("..")
    data = read(Path("im"), ReadOptions())
    assert data.rows == 4 and data.notes == [
        *map(note, ("first_frame_only", "upper_bits_only", "folder_linked_twice")),
        note("other_files_left_out", endings={".heic": 2, "other": 1}),
    ]
    read(Path("im"), ReadOptions(), layout((1, 4, 4))).features(np.arange(4), layout((1, 4, 4)))
    assert all(said in caplog.text for said in worded(data.notes)) and "3.tif" in caplog.text


@pytest.mark.parametrize("ending", ["png", "jpg", "tif", "gif", "webp", "bmp", "qoi"])
def test_a_mangled_file_gives_pixels_or_an_error_that_names_it(ending):
    rng = np.random.default_rng(0)
    path = save(f"x.{ending}", rng.integers(0, 256, (12, 12, 3), dtype=np.uint8))
    whole = np.fromfile(path, np.uint8)
    whole[: len(whole) // 2].tofile(path)
    with pytest.raises(InputError, match=path.name):
        pixels(path, (3, 4, 4))
    for _ in range(25):
        np.where(rng.random(len(whole)) < 0.01, ~whole, whole).tofile(path)
        try:
            assert pixels(path, (3, 4, 4)).shape == (3, 4, 4)
        except InputError as error:
            assert path.name in str(error)


def test_one_image_does_not_move_a_header_and_under_dp_no_values_do():
    def depths(name):
        release = ReleaseSettings(name=name, t=0.5, k=1, sigma=1, power=2)
        seller = Seller("a", Path("im"), local_policy(None, ReadOptions()), Path("state"))
        return seller.header(Hello(study="0", release=release, model=None, encoder=None)).depths

    for number in range(20):
        save(f"im/a/{number}.png", np.array([[3, 4000 + number]], np.uint16))
    save("im/a/hot.png", np.array([[3, 65_535]], np.uint16))
    save("im/a/alone.tif", np.array([[7, 9]], np.float32))
    assert depths("groups") == {"integers": (0, 4096), "floats": None}
    assert depths("dp") == {"integers": None}


def test_a_model_tells_apart_levels_that_8_bits_would_merge():
    rng = np.random.default_rng(0)
    for party, kind in (("sellers/a", np.uint16), ("buyer", np.float32)):
        for number in range(40):
            values = 30_000 + 60 * (number % 2) + rng.integers(0, 20, (4, 4))
            save(f"m/{party}/{'xy'[number % 2]}/{number}.tif", values.astype(kind))
    settings = "market=folder", "market.path=m", "model=linear", "training.rounds=10"
    result = api.train(*settings, "mixture={a:1}", "own_rows=false", budget=40, out="out")
    assert result.achieved.score == 1
    for number, level in enumerate((30_010, 30_070)):
        save(f"new/{number}.png", np.full((9, 9), level, np.uint16))
    assert api.predict("out", "new") == ["x", "y"]
