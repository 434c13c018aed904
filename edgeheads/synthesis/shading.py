"""The shading pass: the color of each pixel that shows a primitive."""

from __future__ import annotations

import math

import numpy as np
from numba.extending import register_jitable

from edgeheads.kernels.numba_jit import compile_kernel
from edgeheads.synthesis.primitives import BOX, CLOTH, CYLINDER, HAIR, SCALP
from edgeheads.synthesis.ray_casting import sample_noise, transform_vector
from edgeheads.synthesis.textures import TEXTURE_SIDE

Vector = tuple[float, float, float]

_BLEND_RADIUS = 1.45  # in unit coordinates; normals of one garment are blended within it, which hides the joints


@register_jitable
def _normalize(x: float, y: float, z: float) -> Vector:
    scale = 1 / math.sqrt(x * x + y * y + z * z + 1e-12)
    return x * scale, y * scale, z * scale


@register_jitable
def _ramp(value: float, width: float) -> float:
    return min(max(value / width + 0.5, 0.0), 1.0)


@register_jitable
def _compute_normal(shape: int, inverse_axes: np.ndarray, x: float, y: float, z: float) -> Vector:
    """Return the world normal at a point in unit coordinates."""
    if shape == BOX:
        limit = max(abs(x), abs(y), abs(z))
        x, y, z = x * (abs(x) == limit), y * (abs(y) == limit), z * (abs(z) == limit)
    elif shape == CYLINDER:
        x, y, z = (0.0, 0.0, z) if z * z > x * x + y * y else (x, y, 0.0)
    x, y, z = transform_vector(inverse_axes.T, x, y, z)
    return _normalize(x, y, z)


@register_jitable
def _sample_texture(texture: np.ndarray, u: float, v: float, channel: int) -> float:
    """Sample bilinearly, with mirrored repetition."""
    last = TEXTURE_SIDE - 1
    u, v = min(abs(u % (2 * last) - last), last - 1e-3), min(abs(v % (2 * last) - last), last - 1e-3)
    x, y = int(u), int(v)
    upper = texture[y, x, channel] * (x + 1 - u) + texture[y, x + 1, channel] * (u - x)
    lower = texture[y + 1, x, channel] * (x + 1 - u) + texture[y + 1, x + 1, channel] * (u - x)
    return upper * (y + 1 - v) + lower * (v - y)


@register_jitable
def _compute_hair_coverage(material: np.ndarray, x: float, y: float, z: float, grain: float) -> float:
    """Return the fraction of hair, against skin, at a point on a head's unit sphere."""
    hairline = -0.55 + (material["hairline"] + 0.55) * _ramp(y - 0.15, 0.95)
    coverage = _ramp(z - hairline + 0.05 * grain, 0.14) * material["hair_density"]
    coverage *= _ramp(material["bald_line"] - z - 0.25 * y + 0.08 * grain, 0.5)
    if abs(x - material["parting"] + 0.015 * grain) < 0.035 and y > -0.3 and z > 0.5:
        coverage *= 0.6
    return coverage * (1 - 0.004 * (material["noise_offset"] % 100) * math.exp(-30 * (x * x + (y + 0.5) ** 2)))


@register_jitable
def _compute_face_darkening(x: float, y: float, z: float) -> float:
    eyes = math.exp(-16 * (abs(x) - 0.38) ** 2 - 60 * (z - 0.08) ** 2)
    mouth = math.exp(-11 * x * x - 200 * (z + 0.48) ** 2)
    return 1 - (0.6 * eyes + 0.3 * mouth) * (y > 0)


@compile_kernel
def shade_pixels(
    rays: np.ndarray,
    primitive_map: np.ndarray,
    depth: np.ndarray,
    shapes: np.ndarray,
    origins: np.ndarray,
    inverse_axes: np.ndarray,
    materials: np.ndarray,
    model_indices: np.ndarray,
    model_starts: np.ndarray,
    model_origins: np.ndarray,
    model_rotations: np.ndarray,
    atlas: np.ndarray,
    noise: np.ndarray,
    light: np.ndarray,
    ambient: float,
    image: np.ndarray,
) -> None:
    """Overwrite the pixels of the (H, W, 3) float32 `image` that show a primitive.

    Arguments that `cast_rays` also takes are described there.

    Args:
        model_indices: (N,) the model of each primitive.
        model_starts: (M + 1,) the index of each model's first primitive, then N.
        model_origins: (M, 3) each model's origin, relative to the camera.
        model_rotations: (M, 3, 3), from world vectors to model axes.
        atlas: `TextureLibrary.atlas`.
        light: (3,) unit direction toward the light.
        ambient: The fraction of the light that has no direction.
    """
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            index = primitive_map[row, column]
            if index < 0:
                continue
            material, model, distance = materials[index], model_indices[index], depth[row, column]
            surface, offset, amplitude = material["surface"], material["noise_offset"], material["noise_amplitude"]
            ray_x, ray_y, ray_z = rays[row, column, 0], rays[row, column, 1], rays[row, column, 2]
            hit_x, hit_y, hit_z = ray_x * distance, ray_y * distance, ray_z * distance
            x, y, z = transform_vector(inverse_axes[index], hit_x, hit_y, hit_z)
            x, y, z = x + origins[index, 0], y + origins[index, 1], z + origins[index, 2]
            nx, ny, nz = _compute_normal(shapes[index], inverse_axes[index], x, y, z)

            if surface == CLOTH or surface == HAIR:  # noqa: SIM109 (Numba compiles comparisons to faster code)
                for other in range(model_starts[model], model_starts[model + 1]):
                    if other == index or materials[other]["noise_offset"] != offset:
                        continue
                    a, b, c = transform_vector(inverse_axes[other], hit_x, hit_y, hit_z)
                    a, b, c = a + origins[other, 0], b + origins[other, 1], c + origins[other, 2]
                    squared = max(a * a + b * b, c * c) if shapes[other] == CYLINDER else a * a + b * b + c * c
                    if squared < _BLEND_RADIUS**2:
                        weight = min((_BLEND_RADIUS - math.sqrt(squared)) / (_BLEND_RADIUS - 1), 1.0) ** 2
                        a, b, c = _compute_normal(shapes[other], inverse_axes[other], a, b, c)
                        nx, ny, nz = nx + weight * a, ny + weight * b, nz + weight * c
                nx, ny, nz = _normalize(nx, ny, nz)

            # Texture coordinates are an oblique projection of model coordinates, so that no face is degenerate.
            origin = model_origins[model]
            a, b, c = transform_vector(model_rotations[model], hit_x - origin[0], hit_y - origin[1], hit_z - origin[2])
            u, v = a + 0.35 * c, b + 0.8 * c
            coverage, skin_gain = 1.0, 1.0
            if surface == SCALP or surface == HAIR:  # noqa: SIM109
                u, v = 0.09 * x + 0.02 * z, 0.09 * y - 0.05 * z
                grain = sample_noise(noise, offset + 13 * x, 13 * y + 6 * z)
                # Strands radiate from the crown, with a swirl that differs between people.
                polar = math.acos(min(max(0.87 * z - 0.5 * y, -1.0), 1.0))
                azimuth = math.atan2(x, 0.87 * y + 0.5 * z)
                detail = (
                    0.7 * sample_noise(noise, offset + 15 * azimuth + polar * (offset % 12 - 6), 3 * polar)
                    + 0.55 * grain
                )
                if surface == SCALP:
                    coverage = _compute_hair_coverage(material, x, y, z, grain)
                    skin_gain = _compute_face_darkening(x, y, z)
            else:
                bend = 2.5 * sample_noise(noise, 14 * u, offset + 14 * v)
                fold = sample_noise(noise, offset + 70 * u + bend, 18 * v)
                cross_fold = sample_noise(noise, 20 * u, offset + 50 * v + bend)
                detail = 0.5 * (fold + cross_fold)
                nx, ny, nz = _normalize(nx + 1.3 * amplitude * fold, ny + 1.3 * amplitude * cross_fold, nz)

            diffuse = max(nx * light[0] + ny * light[1] + nz * light[2], 0.0)
            illumination = ambient * (0.75 + 0.25 * nz) + (1.1 - ambient) * diffuse
            a, b, c = _normalize(light[0] - ray_x, light[1] - ray_y, light[2] - ray_z)
            highlight = max(nx * a + ny * b + nz * c, 0.0) ** (5 + offset % 25) * material["specular"]
            gain = math.exp(amplitude * detail * coverage)
            texture, weight = atlas[material["texture_index"]], material["texture_weight"]
            u, v = offset + u * material["texture_scale"], offset + v * material["texture_scale"]
            for channel in range(3):
                albedo = material["color"][channel] * (1 - weight) + weight * _sample_texture(texture, u, v, channel)
                albedo = albedo * coverage + material["skin_color"][channel] * skin_gain * (1 - coverage)
                image[row, column, channel] = ((albedo + 10) * illumination + highlight * gain) * gain - 8
