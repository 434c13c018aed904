"""What a surveillance camera does to a scene: exposure, near-infrared, blur, sharpening and noise."""

from __future__ import annotations

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray
from edgeheads.synthesis.sampling import sample_log_uniform, sample_smooth_noise

_LUMA_WEIGHTS = np.array([0.114, 0.587, 0.299])
_MEDIAN_RANGE = (30, 205)  # gray levels


class Sensor:
    """One camera's random response, which stays the same from frame to frame."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int]) -> None:
        self._rng = rng
        is_infrared = rng.random() < 0.12
        x, y = np.linspace(-1, 1, size[0], dtype=np.float32), np.linspace(-1, 1, size[1], dtype=np.float32)[:, None]
        falloff = rng.uniform(0.3, 1.1) if is_infrared else rng.uniform(0, 0.25)  # an illuminator sits beside the lens
        log_gain = rng.normal(0.03, 0.33) + 0.16 * sample_smooth_noise(rng, size, 3) - falloff * (x * x + y * y - 0.4)
        self._gain = cv2.merge([np.exp(log_gain).astype(np.float32)] * 3)
        self._exposure: float | None = None
        if is_infrared:  # dyes reflect near-infrared light, so visible color says little about brightness
            self._color_matrix, gamma = np.tile(rng.dirichlet((0.4, 0.4, 1.5)), (3, 1)), rng.uniform(0.4, 0.8)
        else:
            saturation, white_balance = rng.uniform(0.3, 1.25), np.exp(rng.normal(0, 0.07, (3, 1)))
            self._color_matrix = white_balance * (saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS)
            gamma = sample_log_uniform(rng, 0.7, 1.3)
        self._blur_sigma = sample_log_uniform(rng, 0.5, 1.7)
        self._chroma_blur = int(rng.choice([1, 1, 3, 7]))
        self._sharpening = rng.uniform(0.2, 2.4) * (rng.random() < 0.45)
        self._sharpening_sigma = self._blur_sigma * rng.uniform(1, 2.5)
        self._denoising_threshold = rng.uniform(6, 30) * (rng.random() < 0.3)
        self._noise_std = sample_log_uniform(rng, 0.4, 5)
        # Analog and wide dynamic range cameras lift the shadows and clip the highlights.
        is_compressed = rng.random() < 0.3
        black_level = rng.uniform(20, 70) if is_compressed else rng.uniform(-10, 30)
        white_level = rng.uniform(255, 460) if is_compressed else 255
        levels = black_level + (white_level - black_level) * np.linspace(0, 1, 256) ** gamma
        self._tone_curve = levels.clip(0, 255).astype(np.uint8)

    def capture(self, scene: np.ndarray, illumination: float = 1.0) -> ImageArray:
        """Return the uint8 image of a (height, width, 3) float32 `scene` whose light is scaled by `illumination`."""
        image = cv2.GaussianBlur(cv2.multiply(scene, self._gain), (0, 0), self._blur_sigma)
        if self._exposure is None:  # set once, from the first frame, and only where the median would be extreme
            median = max(float(np.median(image[::8, ::8])), 1.0)
            self._exposure = float(np.clip(median, *_MEDIAN_RANGE)) / median
        illumination *= self._exposure
        image = cv2.convertScaleAbs(cv2.max(cv2.transform(image, self._color_matrix * illumination), 0))  # type: ignore[call-overload]
        luma, *chroma = cv2.split(cv2.cvtColor(cv2.LUT(image, self._tone_curve), cv2.COLOR_BGR2YCrCb))
        if self._denoising_threshold:
            luma = cv2.bilateralFilter(luma, 5, self._denoising_threshold, 2)
        blurred = cv2.GaussianBlur(luma, (0, 0), self._sharpening_sigma)
        luma = cv2.addWeighted(luma, 1 + self._sharpening, blurred, -self._sharpening, 0)
        luma = cv2.add(luma, self._rng.standard_normal(luma.shape, np.float32) * self._noise_std, dtype=cv2.CV_8U)
        chroma = [cv2.blur(channel, (self._chroma_blur, 1)) for channel in chroma]
        return np.asarray(cv2.cvtColor(cv2.merge([luma, *chroma]), cv2.COLOR_YCrCb2BGR), np.uint8)
