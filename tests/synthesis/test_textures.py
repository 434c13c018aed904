import cv2
import numpy as np

from edgeheads.labels import Sample
from edgeheads.synthesis.textures import create_texture_library

HAIR_COLOR, SHIRT_COLOR = (10, 60, 110), (200, 30, 30)


def create_sample(path, boxes):
    image = np.full((300, 200, 3), SHIRT_COLOR, np.uint8)
    image[20:70, 70:120] = HAIR_COLOR
    cv2.imwrite(str(path), image)
    return Sample(path, 200, 300, np.array(boxes, np.float32).reshape(-1, 4), np.empty((0, 4), np.float32))


def count_textures(library, color):
    return int((library.atlas == color).all((1, 2, 3)).sum())


def test_hair_and_cloth_are_cropped_from_labeled_head(tmp_path):
    library = create_texture_library([create_sample(tmp_path / "a.png", [70, 20, 120, 70])])
    assert library.hair_count == 1 and (library.atlas[0] == HAIR_COLOR).all()
    assert count_textures(library, SHIRT_COLOR) == 1


def test_cloth_crop_that_contains_another_head_is_rejected(tmp_path):
    library = create_texture_library([create_sample(tmp_path / "a.png", [[70, 20, 120, 70], [90, 100, 100, 110]])])
    assert count_textures(library, SHIRT_COLOR) == 0


def test_only_images_without_labels_become_backgrounds(tmp_path):
    samples = [create_sample(tmp_path / "a.png", [70, 20, 120, 70]), create_sample(tmp_path / "b.png", [])]
    assert len(create_texture_library(samples).backgrounds) == len(create_texture_library().backgrounds) + 1
