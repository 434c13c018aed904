import numpy as np

from edgeheads.model.box_coder import decode_boxes, decode_scores


def test_deltas_translate_and_scale_prior():
    raw = np.float32([[4, -2, 4 * np.log(2), 0, 0]])
    np.testing.assert_allclose(decode_boxes(raw, np.float32([[100, 50, 10, 20]])), [[100, 30, 120, 50]], atol=1e-4)


def test_scores_are_sigmoid_without_overflow():
    with np.errstate(over="raise"):
        scores = decode_scores(np.float32([-1000, 0, np.log(3), 1000]))
    np.testing.assert_allclose(scores, [0, 0.5, 0.75, 1], atol=1e-6)
