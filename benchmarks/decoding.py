"""Processor time to decode H.264 to BGR, against `cv2.VideoCapture` with the same number of threads.

python benchmarks/decoding.py VIDEO [VIDEO ...]
"""

from __future__ import annotations

import argparse
import time
from contextlib import closing
from pathlib import Path

import cv2

from edgeheads.utils.concurrency import count_usable_cores
from edgeheads.video.decoder import open_decoder
from edgeheads.video.source import parse_source
from support.reporting import print_table

REPETITION_COUNT = 5


def decode_with_edgeheads(path: Path) -> int:
    with closing(open_decoder(parse_source(path))) as decoder:
        frame_count = 0
        while decoder.read() is not None:
            frame_count += 1
    return frame_count


def decode_with_opencv(path: Path) -> int:
    thread_count = min(max(count_usable_cores() // 2, 1), 3)
    capture, frame_count = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, thread_count]), 0
    while capture.read()[0]:
        frame_count += 1
    capture.release()
    return frame_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    rows = []
    for path in parser.parse_args().videos:
        milliseconds = {decode_with_edgeheads: [], decode_with_opencv: []}
        for _ in range(REPETITION_COUNT):
            for decode_video, samples in milliseconds.items():
                start_time = time.process_time()
                frame_count = decode_video(path)
                samples.append(1000 * (time.process_time() - start_time) / frame_count)
        rows.append([path.name, *(f"{min(samples):.2f}" for samples in milliseconds.values())])
    print_table("CPU milliseconds per frame", ["Video", "edgeheads", "OpenCV"], rows)


if __name__ == "__main__":
    main()
