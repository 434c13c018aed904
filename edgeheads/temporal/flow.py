"""Dense optical flow between two images."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageLike, as_image
from edgeheads.kernels.optical_flow import FlowSettings, solve_flow
from edgeheads.utils.errors import InputError


def optical_flow(previous: ImageLike, current: ImageLike) -> NDArray[np.float32]:
    """Compute the variational optical flow of Brox et al. (2004).

    Args:
        previous: A grayscale or BGR image.
        current: The next image, of the same size.

    Returns:
        (H, W, 2) displacement of each pixel of `previous`, as x and y in pixels. This is OpenCV's layout.

    Raises:
        InputError: If the sizes differ.
    """
    first, second = (cv2.cvtColor(as_image(image), cv2.COLOR_BGR2GRAY) for image in (previous, current))
    if first.shape != second.shape:
        raise InputError(f"previous and current must have equal height and width, not {first.shape} and {second.shape}")
    u, v = solve_flow(first[None], second[None], FlowSettings())[:, 0]
    return np.stack([u, v], axis=-1)
