"""Image decoding. The EXIF orientation is always applied, so every size and box refers to the upright image."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from edgeheads.environment.opencv import cv2
from edgeheads.imaging.conversion import MAX_PIXELS, Color, ImageArray, check_image_size, to_bgr
from edgeheads.utils.errors import InputError
from edgeheads.utils.redaction import redact_credentials
from edgeheads.utils.text import summarize_error

ImageLike = str | os.PathLike[str] | NDArray[Any] | Image.Image | bytes | bytearray | memoryview | BinaryIO

IMAGE_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".mpo", ".pgm", ".png", ".ppm", ".tif",
    ".tiff", ".webp",
})  # fmt: skip
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height

_ORIENTATION_TRANSFORMS: dict[int, Callable[[Any], Any]] = {
    2: lambda image: cv2.flip(image, 1),
    3: lambda image: cv2.rotate(image, cv2.ROTATE_180),
    4: lambda image: cv2.flip(image, 0),
    5: cv2.transpose,
    6: lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE),
    7: lambda image: cv2.flip(cv2.transpose(image), -1),
    8: lambda image: cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE),
}
_STRIP_PIXELS = 2**16
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")

# Importing only the required plugins is much faster than Image.init().
for _plugin in ("Jpeg", "Png", "WebP", "Tiff", "Bmp", "Gif", "Ppm", "Jpeg2K"):
    import_module(f"PIL.{_plugin}ImagePlugin")


def as_image(image: ImageLike, color: Color = "bgr") -> ImageArray:
    """Convert any supported image input to an array.

    Args:
        image: A path, an encoded image as bytes or a binary file object, a PIL image, or an array that `to_bgr`
            accepts. A file object is read from its current position, and stays open.
        color: The channel order of an array.

    Returns:
        (H, W, 3) uint8 BGR, upright. An array that is already in this format is not copied.

    Raises:
        InputError: `image` has another type, or cannot be decoded or converted.
    """
    if isinstance(image, np.ndarray):
        return to_bgr(image, color)
    if isinstance(image, str) and "://" in image and not os.path.exists(image):
        raise InputError(f"{redact_credentials(image)}: a URL is not fetched: pass its bytes, or use edgeheads detect")
    if isinstance(image, bytes | bytearray | memoryview):
        return decode_image(bytes(image), "the image bytes")
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Image.Image):
        with _wrap_decoding_errors(getattr(image, "filename", "") or "the PIL image"):
            check_image_size(*image.size)
            return _apply_orientation(_decode_with_pillow(image), _get_orientation(image))
    if isinstance(image, io.TextIOBase):
        raise InputError("image is a file object in text mode: open it with mode 'rb'")
    if hasattr(image, "read"):
        with _wrap_decoding_errors("the file object"):
            data = image.read()  # decoding needs to seek, which a pipe or an HTTP response cannot
        return decode_image(data, "the file object")
    raise InputError(
        f"image must be a path, bytes, a binary file object, a NumPy array or a PIL image, not {type(image).__name__}"
    )


def decode_image(data: bytes, image_name: str) -> ImageArray:
    """Decode an encoded image as `read_image` decodes a file. An error message starts with `image_name`."""
    with _wrap_decoding_errors(image_name):
        return _decode_file(io.BytesIO(data))


def read_image_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """Return the width and height of the upright image, from the file's header alone.

    Raises:
        InputError: The file is unreadable, has an unsupported format or exceeds `MAX_PIXELS`.
    """
    with _wrap_decoding_errors(path), open(path, "rb") as file:
        return _read_header(file)[1]


def read_image(path: str | os.PathLike[str]) -> ImageArray:
    """Decode an image file. Its format is identified by content.

    Returns:
        (H, W, 3) uint8 BGR, upright.

    Raises:
        InputError: The file is unreadable or damaged, has an unsupported format or exceeds `MAX_PIXELS`. The message
            starts with `path`.
    """
    with _wrap_decoding_errors(path), open(path, "rb") as file:
        return _decode_file(file)


def _decode_file(file: BinaryIO) -> ImageArray:
    image, _ = _read_header(file)
    return _decode_with_opencv(file) if image is None else _DECODERS[str(image.format)](image, file)


def _decode_generic(image: ImageFile.ImageFile, file: BinaryIO) -> ImageArray:
    orientation = _get_orientation(image)  # before decoding, to agree with `read_image_size`
    return _apply_orientation(_decode_with_pillow(image), orientation)


def _decode_png(image: ImageFile.ImageFile, file: BinaryIO) -> ImageArray:
    if not _is_16_bit_color(image):
        return _decode_generic(image, file)
    orientation = _get_orientation(image)
    image.load()  # raises for a damaged file, whereas OpenCV would print to standard error
    return _apply_orientation(_decode_with_opencv(file), orientation)


def _decode_webp(image: ImageFile.ImageFile, file: BinaryIO) -> ImageArray:
    """OpenCV is twice as fast on still images."""
    if getattr(image, "is_animated", False):
        return _decode_generic(image, file)
    return _apply_orientation(_decode_with_opencv(file), _get_orientation(image))


def _decode_tiff(image: ImageFile.ImageFile, file: BinaryIO) -> ImageArray:
    """Both libraries apply a TIFF's orientation while decoding."""
    is_16_bit_color = _is_16_bit_color(image)
    decoded = _decode_with_pillow(image)  # raises for a damaged file, as for PNG
    return _decode_with_opencv(file) if is_16_bit_color else decoded


# The supported formats, by Pillow's names. Pillow has many more, which are slow to load and to probe, and one of which
# (EPS) runs a PostScript interpreter.
_DECODERS: dict[str, Callable[[ImageFile.ImageFile, BinaryIO], ImageArray]] = {
    "JPEG": _decode_generic,
    "MPO": _decode_generic,  # opened by the JPEG plugin
    "PNG": _decode_png,
    "WEBP": _decode_webp,
    "TIFF": _decode_tiff,
    "BMP": _decode_generic,
    "GIF": _decode_generic,
    "PPM": _decode_generic,
    "JPEG2000": _decode_generic,
    "AVIF": _decode_generic,
    "HEIF": _decode_generic,
}


@contextmanager
def _wrap_decoding_errors(image_name: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{image_name}: {error}") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{image_name}: the image exceeds the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error, cv2.error) as error:
        reason = getattr(error, "strerror", None) or f"truncated or damaged image: {summarize_error(error)}"
        raise InputError(f"{image_name}: {reason}") from error


def _read_header(file: BinaryIO) -> tuple[ImageFile.ImageFile | None, tuple[int, int]]:
    """Return the undecoded image and its upright size. The image is None for a TIFF with no Pillow mode (float RGB)."""
    signature = file.read(16)
    if not signature:
        raise InputError("the file is empty")
    if signature[4:8] == b"ftyp":  # an ISO base media file: HEIF or AVIF
        from pi_heif import register_heif_opener

        register_heif_opener()
        Image.init()  # loads the AVIF plugin, if Pillow has it
    image = None
    try:
        image = Image.open(file, formats=[name for name in _DECODERS if name in Image.OPEN])
    except UnidentifiedImageError:
        if not signature.startswith(_TIFF_SIGNATURES):
            raise InputError("not an image in a supported format, or its header is damaged") from None
    if image is None or image.format == "TIFF":  # Pillow versions differ on whether a TIFF's size is upright
        tags = Image.Exif()
        file.seek(0)
        tags.load_from_fp(file)  # type: ignore[arg-type]
        width, height = tags.get(ExifTags.Base.ImageWidth), tags.get(ExifTags.Base.ImageLength)
        if not (isinstance(width, int) and isinstance(height, int)):
            raise ValueError("its header has no size")
        orientation = tags.get(ExifTags.Base.Orientation)
    else:
        (width, height), orientation = image.size, _get_orientation(image)
    check_image_size(width, height)
    return image, (height, width) if orientation in TRANSPOSING_ORIENTATIONS else (width, height)


def _get_orientation(image: Image.Image) -> int:
    try:
        # The PNG override of getexif would decode the image, to search for a chunk after the image data.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):
        return 1  # viewers show an image with unreadable EXIF data as stored


def _apply_orientation(image: ImageArray, orientation: int) -> ImageArray:
    return _ORIENTATION_TRANSFORMS[orientation](image) if orientation in _ORIENTATION_TRANSFORMS else image


def _is_16_bit_color(image: ImageFile.ImageFile) -> bool:
    """Pillow keeps only the high byte of 16-bit color, which would make 12-bit data black.

    It reports such an image as RGB or RGBA. Only the decoder's raw mode, such as "RGB;16B", has the bit depth.
    """
    return image.mode in ("RGB", "RGBA") and any(";16" in str(arguments) for *_, arguments in image.tile[:1])


def _decode_with_pillow(image: Image.Image) -> ImageArray:
    if image.mode not in ("RGB", "RGBA", "L", "F") and not image.mode.startswith("I"):
        image = image.convert("RGBA" if image.mode in ("P", "PA") else "RGB")
    if image.mode not in ("RGB", "RGBA"):
        return to_bgr(np.asarray(image))
    # np.asarray makes two full copies, which take as long as decoding a JPEG. Strips stay in the CPU cache.
    image.load()
    width, height = image.size
    bgr, strip_height = np.empty((height, width, 3), np.uint8), max(1, _STRIP_PIXELS // width)
    for top in range(0, height, strip_height):
        bottom = min(top + strip_height, height)
        strip = image.crop((0, top, width, bottom)).tobytes("raw", image.mode.ljust(4, "X"))
        cv2.cvtColor(np.frombuffer(strip, np.uint8).reshape(-1, width, 4), cv2.COLOR_RGBA2BGR, bgr[top:bottom])
    return bgr


def _decode_with_opencv(file: BinaryIO) -> ImageArray:
    file.seek(0)
    decoded = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if decoded is None:
        raise ValueError("it cannot be decoded")
    return to_bgr(decoded)
