"""A 128x160 test photo in several representations."""

import cv2
import numpy as np
from PIL import Image

from edgeheads.samples import PORTRAIT

PHOTO = np.ascontiguousarray(cv2.imread(str(PORTRAIT))[:320:2, 96:352:2])


PIL_PHOTO = Image.fromarray(PHOTO[..., ::-1])
GRAY_PHOTO = cv2.cvtColor(PHOTO, cv2.COLOR_BGR2GRAY)


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape and actual.dtype == np.uint8
    return np.abs(actual.astype(int) - expected).mean()
