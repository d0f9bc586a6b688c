"""Rendering of the overview image, image crops, the camera path and the notebook view."""
