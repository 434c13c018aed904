"""The geometry, batching and timing around the network, tested with a fake backend."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edgeheads.inference import predictor as predictor_module
from edgeheads.inference.predictor import Predictor, StageLatencies
from edgeheads.inference.tiling import plan_full_frame_region
from edgeheads.structures.region import Region
from edgeheads.utils.errors import InputError
from tests.inference.fakes import FakeBackend, create_box_grid, render_boxes


def detect_boxes(image, conf=0.5, tile="auto", regions=None):
    return Predictor(FakeBackend(), 640, tile).predict([image], conf, None if regions is None else [regions])[0]


def assert_same_boxes(actual, expected, tolerance):
    assert len(actual) == len(expected)
    assert max(np.abs(actual - box).max(1).min() for box in expected) <= tolerance


@pytest.mark.parametrize(("height", "width"), [(1571, 3775), (3775, 1571), (1333, 1401), (721, 1279), (97, 1900)])
def test_boxes_map_back_exactly_at_odd_sizes(height, width):
    resized_height, resized_width = plan_full_frame_region(height, width, 640).resized_shape
    factors = np.array([width / resized_width, height / resized_height] * 2)
    # On the input's pixel grid and in the far corner, where a single factor for both axes has the largest error.
    expected = (np.array([resized_width, resized_height] * 2) - [25, 25, 1, 1]) * factors
    heads = detect_boxes(render_boxes(height, width, [expected.round().astype(int)]), tile=False)
    assert_same_boxes(heads.xyxy, [expected], 0.01)


def test_detection_count_is_unlimited_and_output_is_deterministic():
    expected = create_box_grid(640, 640, 6, 10)
    image = render_boxes(640, 640, expected)
    heads = detect_boxes(image)
    assert len(heads) == len(expected) == 4096
    assert heads == detect_boxes(image)


@pytest.mark.parametrize("side", [16, 60, 94, 98, 150, 190, 260, 500, 1400])
@pytest.mark.parametrize(("height", "width", "offset"), [(2160, 3840, 0), (1571, 3775, 37), (4320, 7680, 11)])
def test_tiling_detects_each_head_once_at_any_seam_position(height, width, offset, side):
    expected = create_box_grid(height, width, side, max(side * 11 // 10 + 59, 131), offset)
    heads = detect_boxes(render_boxes(height, width, expected))
    assert_same_boxes(heads.xyxy, expected, side / 30 + 3)
    assert (np.diff(heads.scores) <= 0).all()


def test_small_heads_in_4k_frame_need_tiling():
    image = render_boxes(2160, 3840, create_box_grid(2160, 3840, 16, 400))
    assert len(detect_boxes(image, tile=False)) == 0
    assert len(detect_boxes(image)) == 60


def test_tile_true_detects_at_full_resolution():
    expected = create_box_grid(2160, 3840, 6, 397)
    assert_same_boxes(detect_boxes(render_boxes(2160, 3840, expected), tile=True).xyxy, expected, 0.01)


def test_box_contained_in_larger_head_is_suppressed():
    expected = [(600, 600, 1200, 1200), (2000, 600, 2020, 620)]
    image = render_boxes(2160, 3840, expected)
    image[800:840, 800:840], image[810:830, 810:830] = 0, 255
    heads = detect_boxes(image)
    assert_same_boxes(heads.xyxy, expected, 1)
    assert detect_boxes(image, conf=0.8) == heads[heads.scores >= 0.8] == heads[:1]


def test_close_up_is_detected_together_with_small_heads():
    expected = [(100, 50, 700, 650), (900, 300, 930, 330)]
    assert_same_boxes(detect_boxes(render_boxes(720, 1280, expected)).xyxy, expected, 1)


def test_boxes_of_upscaled_thumbnail_map_back():
    assert_same_boxes(detect_boxes(render_boxes(90, 160, [(9, 7, 12, 10)])).xyxy, [(9, 7, 12, 10)], 0.01)


def test_score_equal_to_conf_is_kept():
    image = render_boxes(640, 640, [(0, 0, 30, 30)])
    score = detect_boxes(image).scores[0]
    assert len(detect_boxes(image, conf=float(score))) == 1
    assert len(detect_boxes(image, conf=float(np.nextafter(score, np.float32(1))))) == 0


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_custom_regions_give_only_their_heads_in_frame_coordinates(scale):
    inside, in_both, outside = (321, 141, 361, 181), (461, 221, 501, 261), (900, 500, 940, 540)
    regions = [Region.from_crop((301, 101, 521, 281), scale), Region.from_crop((441, 201, 601, 401), scale)]
    heads = detect_boxes(render_boxes(720, 1280, [inside, in_both, outside]), regions=regions)
    assert_same_boxes(heads.xyxy, [inside, in_both], 0.01)


def test_empty_region_list_skips_inference():
    backend = FakeBackend()
    [heads] = Predictor(backend, 640).predict([render_boxes(64, 64, [(8, 8, 40, 40)])], 0.5, [[]])
    assert len(heads) == 0 and backend.batch_shapes == []


def test_invalid_regions_are_rejected():
    image, region = render_boxes(64, 96, []), Region.from_crop((0, 0, 96, 64))
    with pytest.raises(InputError, match="regions must have one entry per image: got 1 for 2 images"):
        Predictor(FakeBackend(), 640).predict([image, image], 0.5, [[region]])
    for crop in [(0, 0, 97, 64), (0, 0, 96, 65)]:
        with pytest.raises(InputError, match="must be inside the 96x64 image"):
            detect_boxes(image, regions=[replace(region, crop=crop)])


def test_regions_of_equal_input_shape_are_batched_across_images():
    shapes = [(720, 1280), (640, 640), (360, 640), (1080, 1920)]
    images = [render_boxes(*shape, create_box_grid(*shape, 40, 200, 9 * index)) for index, shape in enumerate(shapes)]
    backend = FakeBackend(max_batch_size=2)
    assert Predictor(backend, 640).predict(images, 0.5) == [detect_boxes(image) for image in images]
    close_ups, full_frames = [(2, 96, 128), (1, 96, 128), (1, 128, 128)], [(2, 384, 640), (1, 384, 640), (1, 640, 640)]
    assert sorted(backend.batch_shapes) == sorted(close_ups + full_frames)


def test_batching_tiles_does_not_change_detections():
    images = [render_boxes(2160, 3840, create_box_grid(2160, 3840, 60, 131, offset)) for offset in (0, 37)]
    backend = FakeBackend(max_batch_size=5)
    assert Predictor(backend, 640).predict(images, 0.5) == [detect_boxes(image) for image in images]
    assert max(shape[0] for shape in backend.batch_shapes) == 5


def test_latencies_attribute_time_to_each_stage(monkeypatch):
    elapsed_seconds = [0.0]

    def add_duration(function, seconds):
        def call_function(*arguments):
            elapsed_seconds[0] += seconds
            return function(*arguments)

        return call_function

    monkeypatch.setattr(predictor_module, "perf_counter", lambda: elapsed_seconds[0])
    for name, seconds in [("preprocess_regions", 1), ("decode_region", 100), ("merge_regions", 1000)]:
        monkeypatch.setattr(predictor_module, name, add_duration(getattr(predictor_module, name), seconds))
    monkeypatch.setattr(FakeBackend, "__call__", add_duration(FakeBackend.__call__, 10))
    predictor, image = Predictor(FakeBackend(), 640), render_boxes(360, 640, [])  # two regions
    predictor.predict([image], 0.5)
    first_reading = predictor.latencies
    predictor.predict([image, image], 0.5)
    assert first_reading == StageLatencies(1, 20, 1200, 1)
    assert predictor.latencies - first_reading == StageLatencies(2, 40, 2400, 2)


def test_latencies_count_images_from_all_threads():
    predictor, image = Predictor(FakeBackend(), 32), render_boxes(32, 32, [])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: predictor.predict([image], 0.5), range(200)))
    assert predictor.latencies.image_count == 200
