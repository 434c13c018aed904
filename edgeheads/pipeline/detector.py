"""The `Detector`: a model loaded on a backend, with its options."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from PIL import Image

from edgeheads.backends.base import BackendName, BackendOptions, Precision
from edgeheads.backends.registry import open_backend
from edgeheads.imaging import Color, ImageLike, as_image
from edgeheads.imaging.conversion import check_image_size
from edgeheads.inference.predictor import Predictor
from edgeheads.inference.tiling import TileMode
from edgeheads.model.artifacts import BUNDLED_MODELS
from edgeheads.pipeline.options import DetectorOptions, StreamOptions, validate_conf, validate_size
from edgeheads.structures.detections import Detections
from edgeheads.utils.concurrency import get_default_worker_count, map_ordered
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Sequence
    from datetime import datetime

    from numpy.typing import ArrayLike

    from edgeheads.counting import Zone
    from edgeheads.pipeline.stream import Stream
    from edgeheads.video.reader import Status
    from edgeheads.video.source import Source, SourceLike


class Detector:
    """Detects heads in images. One instance serves any number of threads and streams.

    Args:
        model: "nano", "small", a model directory, or an exported ONNX file.
        backend: "cpu", "cuda", "tensorrt", "triton" or "reference". "auto" selects the first available of tensorrt,
            cuda, triton and cpu.
        precision: "int8", "fp16" or "fp32". The default is INT8 on the CPU and FP16 on a GPU.
        size: The long side of the network input, from 32 to 4096 pixels. The default is the model's.
        conf: The minimum score, for both images and tracked streams. By default, the model has one for each.
        tile: "auto" adds tiles at half resolution if the frame would be downscaled more than threefold. True adds
            tiles at full resolution if it would be downscaled at all.
        threads: The network's CPU thread count, and the number of images of a list that are processed concurrently.

    Attributes:
        backend: The name of the selected backend.
        precision: The precision that the backend runs in.
        manifest: The model's manifest.
        conf: The minimum score for images.
        temporal_conf: The minimum track score for streams.
        predictor: The batch interface, which also holds the stage latencies.

    Raises:
        InputError: An argument or the model is invalid.
        UnavailableError: The requested backend or precision cannot run on this system.
    """

    def __init__(
        self,
        model: str | Path = DetectorOptions.model,
        backend: BackendName = DetectorOptions.backend,
        precision: Precision | None = DetectorOptions.precision,
        size: int | None = DetectorOptions.size,
        conf: float | None = DetectorOptions.conf,
        tile: TileMode = DetectorOptions.tile,
        threads: int | None = DetectorOptions.threads,
    ) -> None:
        DetectorOptions(model, backend, precision, size, conf, tile, threads)  # validates the arguments
        # ONNX Runtime does not accept NumPy integers.
        size, threads = size and int(size), threads and int(threads)
        self._backend = open_backend(model, backend, BackendOptions(precision, threads, input_size=size))
        self._model = model if model in BUNDLED_MODELS else Path(model).absolute()
        self._threads = threads
        self.backend = self._backend.name
        self.precision = self._backend.precision
        self.manifest = self._backend.manifest
        self.conf = self.manifest.conf if conf is None else float(conf)
        self.temporal_conf = self.manifest.temporal_conf if conf is None else float(conf)
        self.adaptive_size = None if size else self.manifest.size  # a stream may lower only the default
        self.predictor = Predictor(self._backend, size or self.manifest.size, tile)

    @property
    def size(self) -> int:
        """The long side of the network input, in pixels."""
        return self.predictor.size

    @size.setter
    def size(self, size: int) -> None:
        self.predictor.size, self.adaptive_size = size, None

    @property
    def tile(self) -> TileMode:
        """When large frames are tiled."""
        return self.predictor.tile

    @tile.setter
    def tile(self, tile: TileMode) -> None:
        self.predictor.tile = tile

    @overload
    def __call__(
        self, image: ImageLike, conf: float | None = ..., color: Color = ..., *, size: int | None = ...
    ) -> Detections: ...
    @overload
    def __call__(
        self,
        image: list[Any] | tuple[ImageLike, ...],
        conf: float | None = ...,
        color: Color = ...,
        *,
        size: int | None = ...,
    ) -> list[Detections]: ...
    def __call__(
        self,
        image: ImageLike | list[Any] | tuple[ImageLike, ...],
        conf: float | None = None,
        color: Color = "bgr",
        *,
        size: int | None = None,
    ) -> Detections | list[Detections]:
        """Detect the heads in an image, or in each image of a list.

        Args:
            image: A path, an encoded image as bytes or a binary file object, a PIL image or an array; or a list or
                tuple of these.
            conf: The minimum score for this call. The default is the detector's.
            color: The channel order of arrays, "bgr" or "rgb".
            size: The long side of the network input for this call, in pixels. The default is the detector's.

        Returns:
            Boxes in pixels of the upright image, in descending order of score. A list of images gives a list.

        Raises:
            InputError: An argument is invalid, or an image cannot be read. The message identifies the image.
        """
        validate_conf(conf)
        validate_size(size)
        min_score = self.conf if conf is None else float(conf)

        def detect_image(source: ImageLike) -> Detections:
            array = as_image(source, color)
            regions = self.predictor.plan_regions(array.shape[0], array.shape[1], size and int(size))
            return self.predictor.predict([array], min_score, [regions])[0]

        def detect_list_item(item: tuple[int, ImageLike]) -> Detections:
            index, source = item
            try:
                return detect_image(source)
            except InputError as error:
                raise InputError(f"image {index} of the list: {error}") from error

        if isinstance(image, list | tuple):
            return list(map_ordered(detect_list_item, enumerate(image), self._select_worker_count(image)))
        return detect_image(image)

    def prepare(self, height: int, width: int) -> None:
        """Build engines and warm up for a frame size, so that the first frame is not delayed.

        Args:
            height: Frame height in pixels.
            width: Frame width in pixels.

        Raises:
            InputError: The frame size is empty or too large.
        """
        check_image_size(width, height)
        for input_shape in dict.fromkeys(region.input_shape for region in self.predictor.plan_regions(height, width)):
            self._backend.prepare(*input_shape)

    def stream(
        self,
        source: SourceLike | Source,
        temporal: bool = StreamOptions.temporal,
        detect_every: int = StreamOptions.detect_every,
        lookahead: float = StreamOptions.lookahead,
        fps: float | None = StreamOptions.fps,
        on_status: Callable[[Status], object] | None = None,
        exclude: Iterable[Zone | ArrayLike] = (),
        *,
        rotate: int = StreamOptions.rotate,
        start_time: datetime | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        capture_size: tuple[int, int] | None = None,
        interval: float | None = None,
    ) -> Stream:
        """Open a recording or a camera, to iterate over its frames with their tracked heads.

        Args:
            source: A video file, a directory of frames, a camera index or device path, an RTSP or HTTP URL, `csi://0`,
                a GStreamer pipeline, or an iterable of images.
            temporal: Whether to track heads, which smooths them over time and assigns IDs.
            detect_every: Run the detector on every Nth frame, and propagate tracks by optical flow in between.
            lookahead: Delay frames by this many seconds, up to 10, to score their tracks with later frames.
            fps: The frame rate of a directory or an iterable. It overrides a video file's timestamps.
            on_status: Called with each new `Stream.status`, typically from another thread.
            exclude: Polygons or zones. Heads centered in one are omitted from `frame.heads`.
            rotate: Rotate each frame clockwise by 0, 90, 180 or 270 degrees, for a camera that is not mounted upright.
            start_time: The time of a recording's first frame, instead of its creation time. Naive means local time.
            ca_file: A PEM file with the certificate of a TLS camera or of its authority, instead of the system's.
            capture_size: The (width, height) in pixels to request from a USB or CSI camera.
            interval: The seconds between the requests to a snapshot camera.

        Returns:
            The open stream, which can be iterated once.

        Raises:
            InputError: An option is invalid, or the source cannot be opened.
        """
        from edgeheads.pipeline.stream import Stream  # deferred: still images do not need the video modules

        return Stream(
            self,
            source,
            temporal=temporal,
            detect_every=detect_every,
            lookahead=lookahead,
            fps=fps,
            on_status=on_status,
            exclude=exclude,
            rotate=rotate,
            start_time=start_time,
            ca_file=ca_file,
            capture_size=capture_size,
            interval=interval,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the arguments: a runtime session cannot cross processes, so the copy reloads the model."""
        arguments = (self._model, self.backend, self.precision, self.size, self.conf, self.tile, self._threads)
        return type(self), arguments, {"temporal_conf": self.temporal_conf, "adaptive_size": self.adaptive_size}

    def __repr__(self) -> str:
        return f"<Detector: {self.backend}, {self.precision}, size {self.size}, conf {self.conf:g}>"

    def _select_worker_count(self, images: Sequence[ImageLike]) -> int:
        # A PIL image is decoded on first use, which is not thread-safe if the list contains it twice.
        has_duplicates = len(set(map(id, images))) < len(images)
        if has_duplicates and any(isinstance(image, Image.Image) for image in images):
            return 1
        return self._threads or get_default_worker_count()
