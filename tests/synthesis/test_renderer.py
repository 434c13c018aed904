import math

import numpy as np
import pytest

from edgeheads.synthesis.camera import create_camera
from edgeheads.synthesis.primitives import BOX, CYLINDER, ELLIPSOID, RIGID, Model, create_material
from edgeheads.synthesis.renderer import Renderer
from edgeheads.synthesis.textures import create_texture_library

TEXTURES = create_texture_library()
MATERIAL = create_material(RIGID, (200, 200, 200))
PINHOLE = create_camera((200, 160), mounting_height=3, half_angle=math.pi / 4, lens_factor=1, tilt=0)


def render(models, camera=PINHOLE):
    return Renderer(np.random.default_rng(0), camera, TEXTURES).render(models)


def create_model(position, height, radii, shape=ELLIPSOID, is_head=True):
    model = Model(position)
    model.add_primitive((0, 0, height), radii, MATERIAL, shape=shape, is_head=is_head)
    return model


@pytest.mark.parametrize("lens_factor", [0.05, 0.5, 1])
def test_projection_inverts_rays(lens_factor):
    camera = create_camera((64, 48), 3, 1.0, lens_factor, tilt=0.4, roll=0.7)
    expected = np.dstack(np.meshgrid(np.arange(64), np.arange(48))) + 0.5
    np.testing.assert_allclose(camera.project(camera.position + 2 * camera.rays), expected, atol=0.01)


def test_positive_y_is_up_in_image():
    np.testing.assert_allclose(PINHOLE.project([0.6, 0.3, 0]), [120, 70], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "expected_area"), [(ELLIPSOID, math.pi * 25.8**2), (CYLINDER, math.pi * 33.3**2), (BOX, 66**2)]
)
def test_silhouette_matches_pinhole_geometry(shape, expected_area):
    rendering = render([create_model((0, 0), 1, 0.5, shape)])
    radius = 26 if shape == ELLIPSOID else 33  # 100 * tan(asin(0.5 / 2)), or 100 * 0.5 / 1.5 at the top face
    assert rendering.head_boxes.tolist() == [[100 - radius, 80 - radius, 100 + radius, 80 + radius]]
    assert rendering.foreground.sum() == pytest.approx(expected_area, rel=0.01)
    assert rendering.head_visibility.tolist() == [1]


def test_occlusion_lowers_visibility_and_keeps_box():
    head, cover = create_model((0, 0), 1, 0.3), create_model((0.5, 0), 2, (0.5, 0.5, 0.01), BOX, is_head=False)
    rendering = render([head, cover])
    assert rendering.head_visibility.tolist() == [0.5, 0]
    assert rendering.head_boxes[0].tolist() == render([head]).head_boxes[0].tolist()
    assert np.isnan(rendering.head_centers[1]).all()


def test_empty_scene_renders_floor():
    rendering = render([])
    assert rendering.image.shape == (160, 200, 3) and not rendering.foreground.any() and not len(rendering.head_boxes)
