"""Decoding of image files."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from edgeheads import InputError
from edgeheads.imaging import as_image, read_image, read_image_size, to_bgr
from tests.imaging.photo import GRAY_PHOTO, PHOTO, PIL_PHOTO, compute_mean_error


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("progressive.JPG", "RGB", {"progressive": True, "quality": 98, "subsampling": 0}, 2),
        ("cmyk.jpg", "CMYK", {"quality": 98}, 2),
        ("cmyk.tif", "CMYK", {}, 0),
        ("lzw.tiff", "RGB", {"compression": "tiff_lzw"}, 0),
        ("palette.png", "P", {"transparency": bytes([255] * 255 + [128])}, 6),
        ("palette.gif", "P", {}, 6),
        ("alpha.png", "RGBA", {}, 0),
        ("alpha.webp", "RGBA", {"lossless": True}, 0),
        ("animated.webp", "RGB", {"lossless": True, "save_all": True, "append_images": [PIL_PHOTO.rotate(180)]}, 0),
        ("фото 写真 [1].bmp", "RGB", {}, 0),
        ("stereo.mpo", "RGB", {"quality": 98, "subsampling": 0, "save_all": True, "append_images": [PIL_PHOTO]}, 2),
        ("lossless.jp2", "RGB", {}, 0),
        ("raw.ppm", "RGB", {}, 0),
        ("really a png.jpg", "RGB", {"format": "PNG"}, 0),
        ("broken exif.png", "RGB", {"exif": b"Exif\0\0nonsense"}, 0),
    ],
)
def test_format_and_mode_variants_decode(tmp_path, name, mode, options, tolerance):
    (PIL_PHOTO.quantize() if mode == "P" else PIL_PHOTO.convert(mode)).save(tmp_path / name, **options)
    assert compute_mean_error(read_image(tmp_path / name), PHOTO) <= tolerance
    assert read_image_size(tmp_path / name) == (128, 160)


@pytest.mark.parametrize("photo", [PHOTO, GRAY_PHOTO], ids=["color", "gray"])
@pytest.mark.parametrize(
    ("suffix", "dtype", "white_level"),
    [(".png", np.uint16, 65535), (".png", np.uint16, 255), (".tif", np.uint16, 65535), (".tif", np.float32, 1)],
)
def test_high_bit_depth_files_decode_to_uint8(tmp_path, photo, suffix, dtype, white_level):
    path = tmp_path / f"image{suffix}"
    cv2.imwrite(
        str(path), (photo * (white_level / 255)).astype(dtype), [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (suffix == ".tif")
    )
    assert compute_mean_error(read_image(path), to_bgr(photo)) == 0
    assert read_image_size(path) == (128, 160)


def test_12_bit_file_is_rejected(tmp_path):
    cv2.imwrite(str(tmp_path / "sensor.png"), PHOTO.astype(np.uint16) * 16)
    with pytest.raises(InputError, match="sensor.png: the value range .* is unclear"):
        read_image(tmp_path / "sensor.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    path, stored_image = tmp_path / f"oriented{suffix}", PIL_PHOTO.copy()
    stored_image.getexif()[0x0112] = orientation
    stored_image.save(
        path, exif=stored_image.getexif(), **({} if suffix == ".tif" else {"quality": 98, "lossless": True})
    )
    expected = np.asarray(ImageOps.exif_transpose(stored_image))[..., ::-1]
    assert compute_mean_error(read_image(path), expected) < 3
    assert read_image_size(path) == (expected.shape[1], expected.shape[0])
    with Image.open(path) as pil_image:
        assert compute_mean_error(as_image(pil_image), expected) < 3


def test_rotated_heic_decodes_upright():
    path = Path(__file__).parent / "data/astronaut-rotated.heic"
    assert read_image_size(path) == (128, 160)
    assert compute_mean_error(read_image(path), PHOTO) < 8


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_size_is_read_without_decoding(tmp_path, monkeypatch, format):
    PIL_PHOTO.save(tmp_path / "photo", format)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: pytest.fail("decoded"))
    assert read_image_size(tmp_path / "photo") == (128, 160)


def encode_photo(format):
    buffer = io.BytesIO()
    PIL_PHOTO.save(buffer, format)
    return buffer.getvalue()


def create_png_with_declared_size(width, height):
    data = encode_photo("PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (encode_photo("EPS"), "not an image"),
        *((encode_photo(format)[:2000], "truncated") for format in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")),
        (cv2.imencode(".png", PHOTO.astype(np.uint16) * 257)[1].tobytes()[:2000], "truncated"),
        (create_png_with_declared_size(11_000, 11_000), "11000x11000 pixels exceeds the limit of 120 megapixels"),
        (create_png_with_declared_size(60_000, 60_000), "exceeds the limit of 120 megapixels"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_invalid_file_error_is_one_line_with_name_and_cause(tmp_path, capfd, data, cause):
    if data is not None:
        (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(InputError, match=rf"^\S*bad\.jpg: .*{cause}.*\Z"):
        read_image(tmp_path / "bad.jpg")
    assert capfd.readouterr().err == ""


def test_import_installs_no_warning_filter():
    script = (
        "import warnings, cv2, numpy, PIL.Image; filters = list(warnings.filters); "
        "import edgeheads.imaging; assert warnings.filters == filters"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
