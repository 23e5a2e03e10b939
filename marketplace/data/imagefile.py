"""One image file, and the pixels that a schema's windows make of its stored values."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION, SAMPLEFORMAT

from marketplace.data.dataset import LARGEST
from marketplace.errors import InputError
from marketplace.notes import Note, note
from marketplace.schema import Depth, Windows

# Pillow knows these, but it has no decoder for them, runs Ghostscript, or misreads their values.
_UNREAD = ("BUFR", "EPS", "FITS", "GRIB", "HDF5", "MPEG", "PALM", "PDF", "WMF")
Image.preinit()  # so that the common formats come first, and are tried first
_ENDINGS = {end: form for end, form in Image.registered_extensions().items() if form not in _UNREAD}
IMAGE_SUFFIXES = tuple(_ENDINGS)
_FORMATS = [form for form in Image.ID if form not in _UNREAD]

# What an image's type alone says of its range. A schema without windows reads images by these.
NOMINAL: Windows = {"bytes": (0, 255), "integers": (0, 65_535), "floats": (0, 1)}
_REACH = 16 * 256  # Pixels may lie outside 0 to 255, but a stray value goes no further than this.
_LUMA = np.array([[0.299], [0.587], [0.114]])  # the weights by which Pillow turns colours to grey
_OTHER_END = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
# libtiff decompresses into the machine's byte order, which Pillow overlooks for these raw modes.
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}


@dataclass(frozen=True)
class Storage:
    """What a file's header tells, without its pixels being decoded."""

    depth: Depth
    losses: tuple[Note, ...] = ()  # the parts of it that are not read


@dataclass(frozen=True)
class Picture:
    """An upright image. What is transparent in it counts as white."""

    storage: Storage
    nominal: Image.Image  # in mode L or RGB
    values: np.ndarray | None = None  # as stored (height, width, channels), if over 8 bits

    def pixels(self, windows: Windows | None, shape: tuple[int, ...]) -> np.ndarray:
        """An array of `shape`, channels first: uint8 without windows, and else not rounded."""
        channels, height, width = shape
        if windows is None or self.values is None:
            image = self.nominal.convert("RGB" if channels == 3 else "L")
            x = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
            return (x if windows is None else through(x, windows["bytes"])).transpose(2, 0, 1)
        x = self._windowed(windows)
        x = x @ _LUMA if x.shape[2] > channels else x
        planes = [Image.fromarray(plane) for plane in x.astype(np.float32).transpose(2, 0, 1)]
        resized = [plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
        return np.broadcast_to(np.array(resized), shape)

    def rgb(self, windows: Windows | None) -> Image.Image:
        """At its own size and with 8 bits a channel, as an encoder takes it."""
        image = self.nominal if windows is None else _eight_bits(self._windowed(windows))
        return image.convert("RGB")

    def extremes(self) -> tuple[float, float] | None:
        """The lowest and highest stored value, if it has over 8 bits and any value at all."""
        if self.values is None or np.isnan(colours := self.values[:, :, :3]).all():
            return None
        return float(np.nanmin(colours)), float(np.nanmax(colours))

    def _windowed(self, windows: Windows) -> np.ndarray:
        if self.values is None:
            return through(np.atleast_3d(np.asarray(self.nominal)), windows["bytes"])
        x = through(self.values[:, :, :3], windows[self.storage.depth])
        if self.values.shape[2] == 4:
            x = 255 + (x - 255) * (self.values[:, :, 3:] / 65_535)
        return x


def through(values: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """The float32 pixels for stored values. A missing value is black."""
    black, white = window
    x = (values.astype(np.float64) - black) * 255 / (white - black)
    return np.nan_to_num(x.clip(-_REACH, _REACH)).astype(np.float32)


def depth_of(values: np.ndarray) -> Depth:
    return "floats" if values.dtype.kind == "f" else "integers" if values.itemsize > 1 else "bytes"


def peek(path: Path) -> Storage:
    with _opened(path) as file:
        return _storage(file)


def open_image(path: Path) -> Picture:
    with _opened(path) as file:
        storage, image = _storage(file), _upright(file)
        if image.mode == "F":
            values = np.atleast_3d(np.asarray(image))
            known = np.where(np.abs(values) < LARGEST, values, np.nan)  # Maps mark gaps by -3.4e38.
            return Picture(storage, _eight_bits(values.clip(0, 1) * 255), known)
        if image.mode.startswith("I"):
            values = np.atleast_3d(np.asarray(image))
            # Pillow hands over a TIFF's unsigned 32 bits as signed ones.
            tiff = file.format == "TIFF" and image.mode == "I"
            unsigned = tiff and file.tag_v2.get(SAMPLEFORMAT) != (2,)
            stored = values.view(np.uint32) if unsigned else values
            return Picture(storage, _eight_bits(values * (1 / 257)), stored)
        if storage.depth == "bytes":
            return Picture(storage, _on_white(image))
        values = np.asarray(image, np.uint16) << 8 | _lower_bytes(path)
        return Picture(storage, _on_white(image), values)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of damaged metadata, which is not needed
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as file:
                yield file
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise InputError(f"{path} has over {Image.MAX_IMAGE_PIXELS} pixels; shrink it") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InputError(
            f"{path} is not a readable image ({error}); remove it, or save it as PNG"
        ) from None


def _storage(file: Any) -> Storage:
    tags = file.tag_v2 if file.format == "TIFF" else {}
    bits, planar = tags.get(BITSPERSAMPLE, (8,))[0], tags.get(PLANAR_CONFIGURATION) == 2
    raw = _raw_mode(file.tile[0]) if file.format in ("PNG", "TIFF") else ""
    if file.mode == "L" and tags.get(SAMPLEFORMAT) == (2,):
        raise ValueError("Pillow misreads signed bytes")
    if planar and bits > 8 and len(file.getbands()) > 1 and not file.use_load_libtiff:
        raise ValueError("Pillow misreads 16-bit colours in separate planes")
    depth: Depth = "floats" if file.mode == "F" else "bytes"
    if file.mode.startswith("I") or (raw[:-1] in ("RGB;16", "RGBA;16", "RGBX;16") and not planar):
        depth = "integers"
    losses = []
    if depth == "bytes" and ";16" in raw:
        losses.append(note("upper_bits_only"))
    # The further frames of a camera's JPEG are previews, and those of a PSD are its layers.
    if file.format not in ("MPO", "PSD") and getattr(file, "is_animated", False):
        losses.append(note("first_frame_only"))
    return Storage(depth, tuple(losses))


def _upright(file: Any, raw_mode: Callable[[str], str] = str) -> Image.Image:
    """Decode the file, with each of Pillow's raw modes in it replaced by `raw_mode` of it."""
    for number, tile in enumerate(file.tile if file.format in ("PNG", "TIFF") else []):
        mode = raw_mode(_raw_mode(tile))
        mode = _NATIVE.get(mode, mode) if tile.codec_name == "libtiff" else mode
        arguments = mode if isinstance(tile.args, str) else (mode, *tile.args[1:])
        file.tile[number] = tile._replace(args=arguments)
    return ImageOps.exif_transpose(file)


def _raw_mode(tile: Any) -> str:
    """Pillow's name for the layout of a tile's bytes, such as RGB;16B."""
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def _lower_bytes(path: Path) -> np.ndarray:
    """Of 16-bit colours Pillow keeps one byte. Told the other byte order, it keeps the other."""
    with _opened(path) as file:
        return np.asarray(_upright(file, lambda mode: mode[:-1] + _OTHER_END[mode[-1]]))


def _eight_bits(pixels: np.ndarray) -> Image.Image:
    rounded = np.nan_to_num(pixels).clip(0, 255).round().astype(np.uint8)
    return Image.fromarray(rounded[:, :, 0] if rounded.shape[2] == 1 else rounded)


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        grey = image.mode in ("L", "LA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("L" if grey else "RGB")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
