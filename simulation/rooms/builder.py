"""Geometric primitives for building a room, and the grouping of geoms into labeled parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import mujoco
import numpy as np

type Vector = Sequence[float]


@dataclass
class LabeledPart:
    """A group of geoms with a label. The joint `axis` and `origin` are in the frame of `body`."""

    name: str
    label: str
    body: mujoco.MjsBody
    # For a handle, the first geom is the one that is grasped.
    geoms: list[mujoco.MjsGeom] = field(default_factory=list)
    operates: LabeledPart | None = None
    motion: Literal["slide", "hinge"] | None = None
    axis: Vector = (0, 0, 0)
    origin: Vector = (0, 0, 0)

    @property
    def geom_ids(self) -> list[int]:
        """The ids of `geoms`, which are valid only after the room is compiled."""
        return [geom.id for geom in self.geoms]


class RoomBuilder:
    """Builds the MuJoCo spec of a room that spans from (0, 0, 0) to `size`.

    Lengths are in meters, sizes are full extents, and `material` is a name returned by `materials`.
    Shapes are added in the current frame. In the frame of a wall, x runs along it, y points into
    the room, and z is up. All random values come from `rng`, so changing the order of sampling
    calls changes the room that a seed gives.
    """

    def __init__(self, rng: np.random.Generator, size: Vector) -> None:
        self.rng = rng
        self.size = np.array(size)
        self.spec = mujoco.MjSpec()
        self.parts: list[LabeledPart] = []
        self._current_body = self.spec.worldbody
        self._current_part: LabeledPart | None = None

    def sample_uniform(self, low: float, high: float) -> float:
        """Return a uniform random value between `low` and `high`."""
        return float(self.rng.uniform(low, high))

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return bool(self.rng.random() < probability)

    def sample_choice[T](self, *options: T) -> T:
        """Return one of `options` uniformly. Repeating an option increases its weight."""
        return options[self.rng.integers(len(options))]

    @contextmanager
    def enter_frame(
        self, position: Vector, yaw: float = 0, roll: float = 0, pitch: float = 0
    ) -> Iterator[None]:
        """Make a child frame at `position` the current frame inside the `with` block.

        It is rotated, in degrees, by `yaw` about z, `roll` about y and `pitch` about x.
        """
        parent = self._current_body
        self._current_body = parent.add_body(pos=position, euler=(pitch, roll, yaw))
        yield
        self._current_body = parent

    @contextmanager
    def define_part(self, label: str, **attributes: Any) -> Iterator[LabeledPart]:
        """Yield a new part with `label`, which collects the shapes added inside the block.

        Shapes of a nested part are excluded. `attributes` are fields of `LabeledPart`.
        """
        outer_part = self._current_part
        name = f"{label.replace(' ', '_')}_{len(self.parts)}"
        self._current_part = LabeledPart(name, label, self._current_body, **attributes)
        self.parts.append(self._current_part)
        yield self._current_part
        self._current_part = outer_part

    def add_box(self, center: Vector, size: Vector, material: str) -> None:
        """Add a box with side lengths `size`."""
        self._add_geom(mujoco.mjtGeom.mjGEOM_BOX, material, pos=center, size=np.divide(size, 2))

    def add_ellipsoid(self, center: Vector, size: Vector, material: str) -> None:
        """Add an ellipsoid with diameters `size`."""
        self._add_geom(
            mujoco.mjtGeom.mjGEOM_ELLIPSOID, material, pos=center, size=np.divide(size, 2)
        )

    def add_plane(self, center: Vector, width: float, height: float, material: str) -> None:
        """Add a one-sided rectangle that faces +z, on which a 2D texture tiles uniformly."""
        self._add_geom(
            mujoco.mjtGeom.mjGEOM_PLANE, material, pos=center, size=(width / 2, height / 2, 0.2)
        )

    def add_cylinder(
        self, start: Vector, end: Vector, radius: float, material: str, rounded: bool = False
    ) -> None:
        """Add a cylinder from `start` to `end`, or a capsule if `rounded`."""
        geom_type = mujoco.mjtGeom.mjGEOM_CAPSULE if rounded else mujoco.mjtGeom.mjGEOM_CYLINDER
        self._add_geom(geom_type, material, fromto=[*start, *end], size=(radius, 0, 0))

    def add_disc(self, x: float, z: float, radius: float, top_y: float, material: str) -> None:
        """Add a cylinder at (`x`, `z`) that protrudes from the surface y = 0 to y = `top_y`."""
        self.add_cylinder((x, 0, z), (x, top_y, z), radius, material)

    def add_frustum(
        self, z: float, height: float, radii: tuple[float, float], material: str
    ) -> None:
        """Add a solid frustum on the z axis, from `z` to `z + height`. `radii` is (bottom, top)."""
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        points = [
            (radius * np.cos(angle), radius * np.sin(angle), ring_z)
            for radius, ring_z in zip(radii, (z, z + height), strict=True)
            for angle in angles
        ]
        # Given no faces, MuJoCo takes the convex hull.
        mesh = self.spec.add_mesh(name=f"cone_{len(self.spec.meshes)}", uservert=np.ravel(points))
        self._add_geom(mujoco.mjtGeom.mjGEOM_MESH, material, meshname=mesh.name)

    def _add_geom(self, geom_type: mujoco.mjtGeom, material: str, **attributes: Any) -> None:
        geom = self._current_body.add_geom(
            type=geom_type, material=material, contype=0, conaffinity=0, **attributes
        )
        if self._current_part is not None:
            self._current_part.geoms.append(geom)
