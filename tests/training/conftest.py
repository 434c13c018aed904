import cv2
import numpy as np
import pytest

from edgeheads.labels import Sample


@pytest.fixture
def samples(tmp_path):
    """Four black images, each with a red disk as its head and a blue disk as its ignored region."""
    result = []
    for index, (width, height) in enumerate([(200, 150), (90, 160), (640, 400), (300, 300)]):
        image, radius = np.zeros((height, width, 3), np.uint8), width // 9
        boxes = []
        for x, color in ((width // 4, (0, 0, 255)), (3 * width // 4, (255, 0, 0))):
            y = height // 2 + 9 * index
            cv2.circle(image, (x, y), radius, color, -1)
            boxes.append(np.float32([[x - radius, y - radius, x + radius + 1, y + radius + 1]]))
        cv2.imwrite(str(tmp_path / f"{index}.png"), image)
        result.append(Sample(tmp_path / f"{index}.png", width, height, *boxes))
    return result
