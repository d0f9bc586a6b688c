"""Back-projection: turns a 2D detection in a posed RGB-D frame into an oriented 3D box.

The estimator depends on the category's `shape`:

- "panel" (a door, drawer face or window): a vertical plane is fitted inside the 2D box.
- "mounted" (a handle, knob or switch): a vertical plane is fitted around the 2D box.
- "solid": the box bounds the foreground points. This is also the fallback for "mounted".

Points are in world coordinates and lengths are in metres. A box's axes are right, up and out.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from funscene.memory.point_cloud import create_points
from funscene.ontology.categories import Category
from funscene.perception.planes import (
    MIN_PLANE_POINTS,
    Plane,
    compute_enclosed_rectangle,
    estimate_depth_noise_m,
    fit_vertical_plane,
    intersect_rays_with_plane,
)
from funscene.scene.frame import Frame
from funscene.scene.geometry import OrientedBox, compute_facing_axes

SAMPLES_PER_SIDE = 36  # pixels sampled along each side of a 2D box
MAX_RANGE_M = 6.0
MAX_STANDOFF_M = 0.13  # distance between a handle and the plane of its panel
THICKNESS_M = 0.02  # assumed where the back of an instance is not observable
# The `fill` of `compute_enclosed_rectangle` for panels. In an oblique view, the detection head's
# box lies between the panel's corners and the midpoints of its edges.
PANEL_BOX_FILL = 0.5
# A 2D box that ends within this fraction of the image's longer side of its border is truncated.
BORDER_FRACTION = 0.012
MAX_PLATE_ASPECT = 6  # a row of five switches has a lower aspect ratio
# 73 degrees. At a larger incidence angle, the face of a flat instance is not recognizable.
MIN_INCIDENCE_COSINE = 0.3
# A surface counts as an occluder if it is at least this much closer than the instance.
MIN_OCCLUDER_OFFSET_M = 0.15


@dataclass(frozen=True)
class Observation:
    """One detection in one frame, back-projected to 3D."""

    frame: str  # the frame's name
    category: Category
    label_scores: dict[str, float]  # the detection score of each label assigned to the 2D box
    box_xyxy: np.ndarray  # (4,), in pixels
    box: OrientedBox  # its axes are right, up and out
    # (2, 3) bool: whether the instance may extend past the lower and upper bound of each axis.
    truncation_mask: np.ndarray
    points: np.ndarray  # the instance's surface points, as returned by `create_points`
    range_m: float  # from the camera to the center of `box`
    incidence_cosine: float  # between the box's normal and the direction to the camera
    is_planar: bool  # whether the axes come from a fitted plane instead of the room's axes

    @property
    def score(self) -> float:
        """The highest of `label_scores`."""
        return max(self.label_scores.values())


@dataclass(frozen=True)
class PixelSamples:
    """Sampled pixels of one frame, as parallel arrays."""

    pixels_xy: np.ndarray  # (N, 2)
    depths_m: np.ndarray  # (N,); 0 where the sensor gave no depth
    xyz: np.ndarray  # (N, 3) back-projected world points
    rgb: np.ndarray  # (N, 3)

    def __len__(self) -> int:
        return len(self.depths_m)

    def __getitem__(self, mask: np.ndarray) -> Self:
        return type(self)(self.pixels_xy[mask], self.depths_m[mask], self.xyz[mask], self.rgb[mask])

    def select_valid_depth(self) -> Self:
        """Return the samples whose depth is known and less than `MAX_RANGE_M`."""
        return self[(self.depths_m > 0) & (self.depths_m < MAX_RANGE_M)]

    def compute_box_mask(self, box_xyxy: np.ndarray) -> np.ndarray:
        """Return an (N,) mask of the samples whose pixel center lies inside `box_xyxy`."""
        centers = self.pixels_xy + 0.5
        return ((centers >= box_xyxy[:2]) & (centers <= box_xyxy[2:])).all(1)


class _BoxEstimate(NamedTuple):
    box: OrientedBox
    foreground: PixelSamples  # the samples that belong to the instance
    is_planar: bool


def sample_pixels(
    frame: Frame, box_xyxy: np.ndarray, mask: np.ndarray | None = None
) -> PixelSamples:
    """Back-project a grid of up to `SAMPLES_PER_SIDE` squared pixels of `box_xyxy`.

    The grid is clipped to the image. An (H, W) boolean `mask` restricts it further.
    """
    width, height = frame.depth_m.shape[::-1]
    last_pixel = np.maximum(box_xyxy[:2], box_xyxy[2:] - 1)
    coordinates = np.linspace(box_xyxy[:2], last_pixel, SAMPLES_PER_SIDE).round()
    columns = np.unique(coordinates[:, 0].clip(0, width - 1).astype(int))
    rows = np.unique(coordinates[:, 1].clip(0, height - 1).astype(int))
    pixels_xy = np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)
    if mask is not None:
        pixels_xy = pixels_xy[mask[pixels_xy[:, 1], pixels_xy[:, 0]]]
    x, y = pixels_xy.T
    depths_m = frame.depth_m[y, x]
    xyz = frame.camera.backproject_pixels(pixels_xy, depths_m)
    return PixelSamples(pixels_xy, depths_m, xyz, frame.rgb[y, x])


def backproject_detection(
    frame: Frame,
    box_xyxy: np.ndarray,
    category: Category,
    label_scores: dict[str, float],
    room_axes: np.ndarray,
    mask: np.ndarray | None = None,
) -> Observation | None:
    """Estimate the 3D box of the detection at the pixel coordinates `box_xyxy` of `frame`.

    `room_axes` is the (3, 3) Manhattan frame, whose second column is up. `mask` is the instance's
    optional (H, W) segmentation mask. Returns None if the depth does not determine a box, or if
    the box's size or viewing angle is implausible for `category`.
    """
    estimate = _estimate_box(frame, box_xyxy, category, room_axes, mask)
    if estimate is None:
        return None
    box, foreground, is_planar = estimate
    truncation_mask = _compute_truncation_mask(
        frame, box_xyxy, box, check_occlusion=category.role == "object"
    )
    if not _is_plausible_size(box, category, is_truncated=bool(truncation_mask.any())):
        return None
    to_camera = frame.camera.position - box.center
    range_m = float(np.linalg.norm(to_camera))
    incidence_cosine = max(0.1, float(to_camera @ box.axes[:, 2]) / range_m) if is_planar else 0.7
    if category.family == "plate" and incidence_cosine < MIN_INCIDENCE_COSINE:
        return None
    return Observation(
        frame=frame.name,
        category=category,
        label_scores=label_scores,
        box_xyxy=box_xyxy,
        box=box,
        truncation_mask=truncation_mask,
        points=create_points(foreground.xyz, box.axes[:, 2], foreground.rgb),
        range_m=range_m,
        incidence_cosine=incidence_cosine,
        is_planar=is_planar,
    )


def _estimate_box(
    frame: Frame,
    box_xyxy: np.ndarray,
    category: Category,
    room_axes: np.ndarray,
    mask: np.ndarray | None,
) -> _BoxEstimate | None:
    """Run the estimator for `category.shape`."""
    up = room_axes[:, 1]
    samples = sample_pixels(frame, box_xyxy, mask)
    if category.has_volume:
        protruding = _select_protruding_pixels(frame, box_xyxy, samples, up)
        if protruding is None:
            return None
        samples = protruding
    if category.shape == "panel":
        is_glazed = category.name == "window"
        return _estimate_panel_box(frame, box_xyxy, samples, up, is_glazed=is_glazed)
    if category.shape == "mounted":
        estimate = _estimate_mounted_box(frame, box_xyxy, samples, up, is_masked=mask is not None)
        if estimate is not None:
            return estimate
    return _estimate_solid_box(frame, box_xyxy, samples, room_axes)


def _is_plausible_size(box: OrientedBox, category: Category, *, is_truncated: bool) -> bool:
    """Check `box` against `category.size_m`. A truncated box is only checked for the maximum."""
    min_size_m, max_size_m = category.size_m
    longest_side_m = box.size.max()
    if longest_side_m > 1.15 * max_size_m:
        return False
    if is_truncated:
        return True
    is_elongated = longest_side_m > MAX_PLATE_ASPECT * box.size[:2].min()
    return not (longest_side_m < min_size_m or (category.family == "plate" and is_elongated))


def _fit_box_on_plane(
    frame: Frame,
    box_xyxy: np.ndarray,
    plane: Plane,
    offset_range: tuple[float, float],
    fill: float = 1,
) -> OrientedBox | None:
    """Extrude the rectangle that `box_xyxy` encloses on `plane` over `offset_range` (along out)."""
    rectangle = compute_enclosed_rectangle(frame.camera, box_xyxy, plane, fill)
    if rectangle is None:
        return None
    return OrientedBox.from_bounds(np.column_stack([rectangle, offset_range]), plane.axes)


def _estimate_panel_box(
    frame: Frame, box_xyxy: np.ndarray, samples: PixelSamples, up: np.ndarray, *, is_glazed: bool
) -> _BoxEstimate | None:
    """Estimate a thin box whose front face is the dominant vertical plane of `samples`."""
    valid = samples.select_valid_depth()
    plane = fit_vertical_plane(valid.xyz, up, frame.camera.position)
    if is_glazed and (plane is None or plane.inlier_fraction * len(valid) < 0.3 * len(samples)):
        # Glass returns no depth, or the depth of the background, so use the surrounding wall.
        plane = _fit_surrounding_plane(frame, box_xyxy, up)
    if plane is None or plane.inlier_fraction < 0.3:
        return None
    offset_range = (plane.offset - THICKNESS_M, plane.offset)
    box = _fit_box_on_plane(frame, box_xyxy, plane, offset_range, PANEL_BOX_FILL)
    if box is None:
        return None
    foreground = valid[box.compute_axis_distances(valid.xyz).max(1) < 0.02]
    return _BoxEstimate(box, foreground, is_planar=True)


def _estimate_mounted_box(
    frame: Frame, box_xyxy: np.ndarray, samples: PixelSamples, up: np.ndarray, *, is_masked: bool
) -> _BoxEstimate | None:
    """Estimate a thin box parallel to the plane on which the part is mounted.

    Thin, specular and black parts return little depth, so the parent's plane locates them.
    """
    surroundings = _sample_surroundings(frame, box_xyxy)
    plane = fit_vertical_plane(surroundings.xyz, up, frame.camera.position)
    if plane is None or plane.inlier_fraction < 0.35 or len(samples) == 0:
        return None
    valid = samples.select_valid_depth()
    distances_m = plane.compute_signed_distances(valid.xyz)
    noise_m = estimate_depth_noise_m(np.median(surroundings.depths_m))
    if len(valid) < 0.3 * len(samples):
        # With few valid depths in the box, require plane inliers on all four sides of its center.
        is_inlier = np.abs(plane.compute_signed_distances(surroundings.xyz)) < 2 * noise_m
        inliers_xy = surroundings.pixels_xy[is_inlier]
        center_xy = (box_xyxy[:2] + box_xyxy[2:]) / 2
        if not ((inliers_xy < center_xy).any(0) & (inliers_xy > center_xy).any(0)).all():
            return None
    if (np.abs(distances_m) > MAX_STANDOFF_M).sum() > 0.5 * len(samples):
        return None  # the part is not mounted on this plane

    is_protruding = (distances_m > 1.5 * noise_m) & (distances_m < MAX_STANDOFF_M)
    if is_protruding.sum() >= max(4, 0.08 * len(samples)):
        standoff_m = float(np.median(distances_m[is_protruding]))
        foreground = valid[is_protruding]
    else:
        # Depth does not separate the part from the plane: use the mask, or else color contrast.
        standoff_m = 0.0
        foreground = samples
        if not is_masked:
            background = surroundings[~surroundings.compute_box_mask(box_xyxy)]
            foreground = _select_contrasting_pixels(samples, background)
        xyz = intersect_rays_with_plane(frame.camera, foreground.pixels_xy, plane)
        if xyz is None:
            return None
        foreground = replace(foreground, xyz=xyz)
    face = replace(plane, offset=plane.offset + standoff_m)
    offset_range = (face.offset - THICKNESS_M / 2, face.offset + THICKNESS_M / 2)
    box = _fit_box_on_plane(frame, box_xyxy, face, offset_range)
    return None if box is None else _BoxEstimate(box, foreground, is_planar=True)


def _estimate_solid_box(
    frame: Frame, box_xyxy: np.ndarray, samples: PixelSamples, room_axes: np.ndarray
) -> _BoxEstimate | None:
    """Bound the foreground points, along their vertical plane or else along `room_axes`."""
    valid = samples.select_valid_depth()
    if len(valid) < max(4, 0.1 * len(samples)):
        return None
    size_px = box_xyxy[2:] - box_xyxy[:2]
    central_box_xyxy = box_xyxy + 0.2 * np.r_[size_px, -size_px]
    central_depths_m = valid.depths_m[valid.compute_box_mask(central_box_xyxy)]
    if len(central_depths_m) < 4:
        central_depths_m = valid.depths_m
    # Assume that the instance is closer than its background, and about as deep as it is wide.
    depth_m = float(np.quantile(central_depths_m, 0.3))
    tolerance_m = max(0.06, 0.6 * np.sqrt(size_px.prod()) * depth_m / frame.camera.focal_px)
    foreground = valid[np.abs(valid.depths_m - depth_m) < tolerance_m]
    if len(foreground) < 4:
        return None

    up = room_axes[:, 1]
    plane = None
    if size_px.min() > 40 and len(foreground) > 4 * MIN_PLANE_POINTS:
        plane = fit_vertical_plane(foreground.xyz, up, frame.camera.position)
    if plane is not None and plane.inlier_fraction > 0.45:
        axes = plane.axes
        is_planar = True
    else:
        to_camera = frame.camera.position - foreground.xyz.mean(0)
        wall_normals = np.c_[room_axes[:, ::2], -room_axes[:, ::2]]
        axes = compute_facing_axes(wall_normals[:, (to_camera @ wall_normals).argmax()], up)
        is_planar = False
    bounds = np.quantile(foreground.xyz @ axes, [0.02, 0.98], axis=0)
    box = OrientedBox.from_bounds(bounds, axes)
    return _BoxEstimate(replace(box, size=box.size.clip(THICKNESS_M)), foreground, is_planar)


def _sample_surroundings(frame: Frame, box_xyxy: np.ndarray) -> PixelSamples:
    """Return the samples with valid depth in a padded copy of `box_xyxy`."""
    margin_px = max(0.025 * max(frame.depth_m.shape), 0.5 * (box_xyxy[2:] - box_xyxy[:2]).min())
    padded_box_xyxy = box_xyxy + margin_px * np.array([-1, -1, 1, 1])
    return sample_pixels(frame, padded_box_xyxy).select_valid_depth()


def _fit_surrounding_plane(frame: Frame, box_xyxy: np.ndarray, up: np.ndarray) -> Plane | None:
    """Fit a vertical plane to the pixels just outside `box_xyxy`."""
    surroundings = _sample_surroundings(frame, box_xyxy)
    outside = surroundings[~surroundings.compute_box_mask(box_xyxy)]
    return fit_vertical_plane(outside.xyz, up, frame.camera.position)


def _select_protruding_pixels(
    frame: Frame, box_xyxy: np.ndarray, samples: PixelSamples, up: np.ndarray
) -> PixelSamples | None:
    """Return the `samples` in front of the surrounding wall, or all if no wall can be fitted.

    Returns None if almost none protrude: a "lamp" that is coplanar with the wall is a false
    positive, such as a shadow or a poster.
    """
    wall = _fit_surrounding_plane(frame, box_xyxy, up)
    valid = samples.select_valid_depth()
    if wall is None or wall.inlier_fraction < 0.4 or len(valid) < MIN_PLANE_POINTS:
        return samples
    min_distance_m = 0.02 + estimate_depth_noise_m(np.median(valid.depths_m))
    is_protruding = wall.compute_signed_distances(valid.xyz) > min_distance_m
    return valid[is_protruding] if is_protruding.mean() > 0.08 else None


def _select_contrasting_pixels(samples: PixelSamples, background: PixelSamples) -> PixelSamples:
    """Return the `samples` whose color differs most from the median color of `background`."""
    if len(background) == 0:
        return samples
    contrast = np.abs(samples.rgb - np.median(background.rgb, axis=0)).sum(1)
    return samples[contrast >= 0.5 * np.quantile(contrast, 0.95)]


def _compute_truncation_mask(
    frame: Frame, box_xyxy: np.ndarray, box: OrientedBox, *, check_occlusion: bool
) -> np.ndarray:
    """Return the (2, 3) mask of the sides of `box` that the image border truncates.

    With `check_occlusion`, a side that is adjacent to a closer surface is truncated too.
    """
    image_wh = np.array(frame.depth_m.shape[::-1])
    border_px = BORDER_FRACTION * image_wh.max()
    min_depth_m = frame.camera.project_points(box.compute_corners())[1].min()
    truncation_mask = np.zeros((2, 3), bool)
    # The left, top, right and bottom edges, in the order of `box_xyxy`.
    for edge_px, (image_axis, sign) in zip(
        box_xyxy, [(0, -1), (1, -1), (0, 1), (1, 1)], strict=True
    ):
        if sign < 0:
            is_truncated = edge_px < border_px
        else:
            is_truncated = edge_px > image_wh[image_axis] - border_px
        if check_occlusion and not is_truncated:
            strip_xyxy = box_xyxy.copy()
            strip_range_px = np.sort(edge_px + sign * np.array([2, border_px]))
            strip_xyxy[[image_axis, image_axis + 2]] = strip_range_px
            depths_m = sample_pixels(frame, strip_xyxy).select_valid_depth().depths_m
            is_occluder = depths_m < min_depth_m - MIN_OCCLUDER_OFFSET_M
            is_truncated = len(depths_m) > 0 and is_occluder.mean() > 0.5
        if is_truncated:
            # The camera may be rolled, so find the side of `box` that this edge corresponds to.
            outward = sign * frame.camera.rotation[:, image_axis] @ box.axes[:, :2]
            box_axis = np.abs(outward).argmax()
            truncation_mask[int(outward[box_axis] > 0), box_axis] = True
    return truncation_mask
