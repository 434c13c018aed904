import numpy as np

from edgeheads import Detections
from edgeheads.adaptation.pseudo_labels import fuse_detections, label_sequences
from edgeheads.adaptation.segments import sample_sequences
from edgeheads.structures.frame import DecodedFrame
from tests.support.scenes import FakeDetector, render_frame

POSITIONS = np.linspace(60, 260, 40)


class ScriptedDetector(FakeDetector):
    """Scores each box with `get_score(frame_index, center_y)`, and omits those with a score of 0."""

    size, temporal_conf = 320, 0.6

    def __init__(self, get_score):
        super().__init__()
        self.get_score = get_score

    def __call__(self, image, conf, size):
        heads = super().__call__(image)
        heads.scores[:] = [self.get_score(self.call_count - 1, y) for y in heads.centres[:, 1]]
        return heads[heads.scores > 0]


def label_frames(directory, images, get_score):
    frames = (DecodedFrame(image, index, index / 10) for index, image in enumerate(images))
    return label_sequences(ScriptedDetector(get_score), sample_sequences(frames, directory, 4, 640))


def get_centers(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def test_confident_track_is_labeled_in_missed_frames_and_weak_track_is_ignored(tmp_path):
    images = [render_frame((x, 60), (320 - x, 190)) for x in POSITIONS]
    missed_indices = {0, 1, 18, 19, 20, 38, 39}
    samples = label_frames(tmp_path, images, lambda index, y: 0.17 if y > 120 else 0.95 * (index not in missed_indices))
    for index, (sample, x) in enumerate(zip(samples, POSITIONS, strict=True)):
        # Only one direction reaches the frames before the first detection and after the last.
        boxes = sample.boxes if 2 <= index < 38 else np.concatenate([sample.boxes, sample.ignored])
        np.testing.assert_allclose(get_centers(boxes[boxes[:, 1] < 120]), [(x, 60)], atol=4)
        assert (sample.boxes[:, 1] < 120).all()
    np.testing.assert_allclose(get_centers(samples[20].ignored), [(320 - POSITIONS[20], 190)], atol=4)


def test_static_box_needs_higher_score_than_moving_one(tmp_path):
    images = [render_frame((x, 40), (40, 120), (280, 200)) for x in POSITIONS]
    sample = label_frames(tmp_path, images, lambda index, y: 0.98 if y > 160 else 0.6)[20]
    np.testing.assert_allclose(np.sort(get_centers(sample.boxes)[:, 1]), [40, 200], atol=3)
    np.testing.assert_allclose(get_centers(sample.ignored), [(40, 120)], atol=3)


def test_fusion_averages_boxes_and_halves_unconfirmed_scores():
    first = Detections([[0, 0, 20, 20], [50, 50, 70, 70]], [0.9, 0.4])
    fused = fuse_detections([first, Detections([[4, 0, 24, 20]], [0.3])])
    np.testing.assert_allclose(fused.xyxy, [[1, 0, 21, 20], [50, 50, 70, 70]], atol=1e-5)
    np.testing.assert_allclose(fused.scores, [0.6, 0.2], atol=1e-6)
    np.testing.assert_allclose(fuse_detections([first, Detections.empty()]).scores, [0.45, 0.2], atol=1e-6)
    assert len(fuse_detections([Detections.empty()] * 2)) == 0
