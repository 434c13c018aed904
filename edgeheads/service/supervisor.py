"""The `Service`: several cameras that share one detector, each on its own thread."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from edgeheads.pipeline.detector import Detector
from edgeheads.service.camera_worker import CameraWorker
from edgeheads.service.config import DEFAULT_COUNTS_INTERVAL_SECONDS, Config
from edgeheads.service.sinks.mqtt import MqttSink
from edgeheads.service.sinks.outputs import plan_outputs
from edgeheads.service.sinks.totals import TotalsStore, get_default_totals_path
from edgeheads.utils.concurrency import count_usable_cores
from edgeheads.utils.errors import EdgeheadsError, InputError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1


class Service:
    """Runs the cameras of a `Config`.

    A disconnected camera is retried indefinitely, and a damaged source ends without affecting the others. A failed
    output stops all cameras, because continuing would lose results silently.

    Args:
        config: The result of `load_config` or `make_config`.
        detector: A detector to use instead of the one that `config.detector` describes.
        stdout_format: "jsonl", "csv" or "mot", to write records to standard output too.

    Attributes:
        cameras: One `CameraWorker` per camera, in the order of the config.

    Raises:
        InputError: If a setting or the saved totals are invalid, or an output would overwrite another file.
    """

    def __init__(self, config: Config, detector: Detector | None = None, stdout_format: str | None = None) -> None:
        sources = config.resolve_sources()
        cameras = list(zip(config.cameras, sources, strict=True))
        persistent_cameras = [(camera, source) for camera, source in cameras if camera.lines and not source.recorded]
        totals_path = config.totals or (get_default_totals_path(persistent_cameras) if persistent_cameras else None)
        totals_store = TotalsStore(totals_path) if totals_path else None
        outputs = plan_outputs(config, sources, totals_path, stdout_format)
        self._mqtt_sink = MqttSink(config.mqtt) if config.mqtt else None
        self._counts_interval_seconds = config.mqtt.interval if config.mqtt else DEFAULT_COUNTS_INTERVAL_SECONDS
        shared_sinks = [self._mqtt_sink] if self._mqtt_sink else []
        self.cameras = [
            CameraWorker(camera, source, camera_outputs, totals_store, shared_sinks)
            for (camera, source), camera_outputs in zip(cameras, outputs, strict=True)
        ]
        self.detector = detector or _create_detector(config)
        self._failed_cameras: set[CameraWorker] = set()
        self._errors: list[BaseException] = []
        self._stop_requested = False  # not a `threading.Event`, whose lock is unsafe in a signal handler

    def stop(self) -> None:
        """Ask `run` to close everything and return. Any thread or signal handler may call it."""
        self._stop_requested = True

    def run(self, on_tick: Callable[[], object] | None = None) -> None:
        """Count until every source has ended or `stop` is called.

        Args:
            on_tick: Called on this thread about ten times per second.

        Raises:
            OSError: If an output or the totals cannot be written.
            InputError: If no source opens, or at the end if any source failed.
            EdgeheadsError: If MQTT messages are undelivered at the end.
        """
        live_cameras = [camera for camera in self.cameras if not camera.snapshot.is_recording]
        recordings = [camera for camera in self.cameras if camera.snapshot.is_recording]
        if self._mqtt_sink:
            self._mqtt_sink.start()
        # Recordings share one work queue: running more of them than there are cores would only use more memory.
        work_queues = [iter([camera]) for camera in live_cameras] + [iter(recordings)] * count_usable_cores()
        threads = [_start_thread(partial(self._run_cameras, work_queue)) for work_queue in work_queues]
        try:
            self._supervise_threads(threads, on_tick)
        finally:
            # In parallel, because each may wait for a read to time out.
            threads += [_start_thread(camera.stop) for camera in live_cameras]
            for camera in recordings:
                camera.stop()
            for thread in threads:
                thread.join()
            if self._failed_cameras:
                self._errors.append(InputError(f"{len(self._failed_cameras)} of {len(self.cameras)} sources failed"))
            self._close_mqtt_sink()
        if self._errors:
            for error in self._errors[1:]:
                log.error("%s", error)
            raise self._errors[0]

    def _run_cameras(self, cameras: Iterator[CameraWorker]) -> None:
        has_multiple_cameras = len(self.cameras) > 1
        for camera in cameras:
            try:
                camera.run(self.detector, retry_on_failure=has_multiple_cameras)
            except BaseException as error:
                if has_multiple_cameras and isinstance(error, EdgeheadsError):
                    log.error("%s", error)
                    self._failed_cameras.add(camera)
                    continue
                if not (self._errors and isinstance(error, BrokenPipeError)):  # one closed pipe fails every camera
                    self._errors.append(error)
                return

    def _supervise_threads(self, threads: list[threading.Thread], on_tick: Callable[[], object] | None) -> None:
        last_counts_time = time.monotonic()
        for thread in threads:
            while thread.is_alive() and not (self._stop_requested or self._errors):
                thread.join(_TICK_SECONDS)
                if all(map(self._has_failed_to_open, self.cameras)):
                    raise InputError(f"none of the {len(self.cameras)} sources could be opened")
                if time.monotonic() - last_counts_time >= self._counts_interval_seconds - _TICK_SECONDS / 2:
                    last_counts_time = time.monotonic()
                    for camera in self.cameras:
                        camera.emit_counts()
                if on_tick:
                    on_tick()

    def _has_failed_to_open(self, camera: CameraWorker) -> bool:
        snapshot = camera.snapshot
        return not snapshot.has_opened and (snapshot.status == "lost" or camera in self._failed_cameras)

    def _close_mqtt_sink(self) -> None:
        try:
            if self._mqtt_sink:
                self._mqtt_sink.close()
        except EdgeheadsError as error:
            self._errors.append(error)


def _start_thread(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name="edgeheads-service", daemon=True)
    thread.start()
    return thread


def _create_detector(config: Config) -> Detector:
    options = config.detector.model_dump()
    if options["threads"] is None and len(config.cameras) > 1:
        # Parallelism across cameras uses the cores better than parallelism within one inference.
        options["threads"] = max(1, count_usable_cores() // len(config.cameras))
    try:
        return Detector(**options)
    except InputError as error:
        if not config.origin:
            raise
        raise InputError(f"{config.origin}: detector: {error}") from error
