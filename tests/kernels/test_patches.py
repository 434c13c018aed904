import cv2
import numpy as np

from edgeheads.kernels.patches import correlate_templates, sample_patches
from tests.kernels.textures import make_texture


def test_patches_are_area_means_with_replicated_borders():
    image = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    centers, extents = np.array([[20.0, 16], [0, 38], [-1e30, 1e30]]), np.array([[12.0, 8]])
    padded = np.pad(image, ((4, 4), (6, 6), (0, 0)), "edge")
    regions = np.stack([padded[16:24, 20:32], padded[38:46, 0:12], np.broadcast_to(image[-1, 0], (8, 12, 3))])
    expected = regions.reshape(3, 4, 2, 6, 2, 3).mean((2, 4))
    np.testing.assert_allclose(sample_patches(image, centers, extents, (4, 6, 3), 2), expected)
    np.testing.assert_allclose(sample_patches(image, centers, extents, (4, 6), 2), expected @ [0.25, 0.5, 0.25])


def test_template_correlation_matches_opencv():
    patch = make_texture(16, 16).astype(np.float32)
    template = patch[5:13, 7:14]
    scores = correlate_templates(patch[None], template[None])[0]
    np.testing.assert_allclose(scores, cv2.matchTemplate(patch, template, cv2.TM_CCOEFF_NORMED), atol=0.01)
