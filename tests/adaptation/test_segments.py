from edgeheads.adaptation.segments import SEGMENT_FRAME_COUNT, sample_sequences
from edgeheads.imaging import read_image_size
from edgeheads.structures.frame import DecodedFrame
from tests.support.scenes import BACKGROUND, render_crossing


def generate_frames(images, fps):
    return (DecodedFrame(image, index, index / fps) for index, image in enumerate(images))


def test_only_segments_with_motion_stay_on_disk(tmp_path):
    static, moving = [BACKGROUND] * 4 * SEGMENT_FRAME_COUNT, render_crossing(SEGMENT_FRAME_COUNT)
    sequences = sample_sequences(generate_frames(static + moving + static + moving + static, 10), tmp_path, 3, 640)
    assert {16, 36} <= {frame.time for sequence in sequences for frame in sequence}
    assert len(sequences) >= 2
    assert sorted(tmp_path.iterdir()) == [frame.path for sequence in sequences for frame in sequence]
    assert len(list(tmp_path.iterdir())) == 3 * SEGMENT_FRAME_COUNT


def test_short_recording_is_one_sequence_at_reduced_rate_and_one_size(tmp_path):
    images = [BACKGROUND] * 100 + [BACKGROUND[:100]] * 50
    (sequence,) = sample_sequences(generate_frames(images, 30), tmp_path, 4, 160)
    assert [frame.time for frame in sequence] == [index / 30 for index in range(0, 150, 3)]
    assert {read_image_size(frame.path) for frame in sequence} == {(160, 120)}
