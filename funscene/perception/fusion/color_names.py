"""Classifies RGB pixels into basic color names, by thresholds in HSV space."""

import colorsys

import numpy as np

# The inclusive upper bound of each color's hue range, in degrees.
HUE_UPPER_BOUNDS = [
    (14, "red"),
    (42, "orange"),
    (68, "yellow"),
    (165, "green"),
    (195, "teal"),
    (255, "blue"),
    (295, "purple"),
    (335, "pink"),
    (360, "red"),
]


def classify_color(rgb: np.ndarray) -> str:
    """Return the color name of the per-channel median of `rgb`, (N, 3) in the range 0 to 255."""
    hue, saturation, value = colorsys.rgb_to_hsv(*np.median(rgb, axis=0) / 255)
    hue_degrees = hue * 360
    if value < 0.2 and saturation < 0.6:
        return "black"
    if saturation < 0.2:
        return "white" if value > 0.72 else "grey"
    if 14 <= hue_degrees < 55 and (value < 0.62 or saturation < 0.45):
        return "brown" if value < 0.62 else "beige"
    return next(name for upper_bound, name in HUE_UPPER_BOUNDS if hue_degrees <= upper_bound)
