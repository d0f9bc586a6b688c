"""Random materials with procedural textures.

Each `create_*` function adds a material to `room`, and returns the material's name.
"""

import colorsys

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter

from simulation.rooms.builder import RoomBuilder, Vector

TEXTURE_SIZE_PX = 256


def create_solid_color(
    room: RoomBuilder, rgb: Vector, specular: float = 0.15, emission: float = 0.0
) -> str:
    """Create an untextured material. `rgb`, `specular` and `emission` are in [0, 1]."""
    name = f"material_{len(room.spec.materials)}"
    room.spec.add_material(
        name=name, rgba=[*rgb, 1], specular=specular, shininess=0.3, emission=emission
    )
    return name


def sample_color(
    room: RoomBuilder, saturation_range: tuple[float, float], value_range: tuple[float, float]
) -> Vector:
    """Return an RGB color of uniform random hue, within the given HSV ranges in [0, 1]."""
    return colorsys.hsv_to_rgb(
        room.sample_uniform(0, 1),
        room.sample_uniform(*saturation_range),
        room.sample_uniform(*value_range),
    )


def create_white_finish(room: RoomBuilder, emission: float = 0.0) -> str:
    """Create a finish between bright white and ivory, with `emission` in [0, 1]."""
    rgb = colorsys.hsv_to_rgb(
        0.12, room.sample_choice(0.01, 0.03, 0.06, 0.16), room.sample_uniform(0.8, 0.97)
    )
    return create_solid_color(room, rgb, emission=emission)


def create_black_finish(room: RoomBuilder) -> str:
    """Create a near-black finish."""
    return create_solid_color(
        room, sample_color(room, (0, 0.2), (0.03, 0.16)), specular=room.sample_uniform(0.1, 0.7)
    )


def create_colored_finish(room: RoomBuilder) -> str:
    """Create a solid color of any hue."""
    return create_solid_color(
        room, sample_color(room, (0.15, 0.8), (0.25, 0.9)), specular=room.sample_uniform(0, 0.5)
    )


def create_metal(room: RoomBuilder) -> str:
    """Create chrome, steel, brass, copper or bronze."""
    rgb = room.sample_choice(
        (0.8, 0.8, 0.82),
        (0.6, 0.6, 0.6),
        (0.45, 0.46, 0.48),
        (0.75, 0.6, 0.28),
        (0.65, 0.4, 0.27),
        (0.25, 0.19, 0.13),
    )
    return create_solid_color(room, rgb, specular=room.sample_uniform(0.6, 1))


def create_wood(room: RoomBuilder) -> str:
    """Create a wood-grain texture."""
    return _create_textured_material(room, _sample_wood_grain(room))


def create_paint(room: RoomBuilder) -> str:
    """Create near-white or colored paint with slight mottling."""
    rgb = room.sample_choice(
        sample_color(room, (0, 0.08), (0.75, 0.95)), sample_color(room, (0.05, 0.4), (0.4, 0.95))
    )
    return _create_textured_material(
        room, (1 + 0.008 * _sample_noise(room, 0.7) + 0.012 * _sample_noise(room, 25)) * rgb
    )


def create_stone(room: RoomBuilder) -> str:
    """Create a speckled stone texture."""
    speckle = room.sample_uniform(0.02, 0.15) * _sample_noise(room, 0.7) + 0.05 * _sample_noise(
        room, 8
    )
    return _create_textured_material(
        room, (1 + speckle) * sample_color(room, (0, 0.15), (0.12, 0.9))
    )


def create_furniture_finish(room: RoomBuilder) -> str:
    """Create a finish for furniture: most often wood, white or paint."""
    return room.sample_choice(
        create_wood,
        create_wood,
        create_wood,
        create_white_finish,
        create_white_finish,
        create_paint,
        create_paint,
        create_colored_finish,
        create_black_finish,
    )(room)


def create_hardware_finish(room: RoomBuilder) -> str:
    """Create a finish for handles and fittings: most often metal."""
    return room.sample_choice(
        create_metal,
        create_metal,
        create_metal,
        create_metal,
        create_black_finish,
        create_black_finish,
        create_white_finish,
        create_wood,
        create_colored_finish,
    )(room)


def create_artwork(room: RoomBuilder) -> str:
    """Create an abstract pattern of color patches."""
    scale = room.sample_uniform(5, 30)
    patches = np.concatenate([_sample_noise(room, scale) for _ in range(3)], axis=-1)
    return _create_textured_material(
        room, np.add(sample_color(room, (0, 0.5), (0.4, 0.8)), 0.13 * patches.round())
    )


def create_tiles(room: RoomBuilder, size_m: float) -> str:
    """Create square tiles that are `size_m` meters wide. It is valid only on planes."""
    image = (1 + 0.02 * _sample_noise(room, 6)) * sample_color(room, (0, 0.3), (0.4, 0.95))
    image[:6] = image[:, :6] = room.sample_uniform(0.3, 0.9)
    return _create_textured_material(room, image, repeat_m=size_m)


def create_flooring(room: RoomBuilder) -> str:
    """Create tiles, carpet or planks. It is valid only on planes."""
    if room.sample_bernoulli(0.35):
        return create_tiles(room, room.sample_uniform(0.25, 0.6))
    if room.sample_bernoulli(0.3):
        carpet = (1 + 0.08 * _sample_noise(room, 0.6)) * sample_color(room, (0, 0.35), (0.25, 0.7))
        return _create_textured_material(room, carpet, repeat_m=0.7)
    planks = (
        _sample_wood_grain(room)
        * room.rng.uniform(0.8, 1.1, 8).repeat(TEXTURE_SIZE_PX // 8)[:, None]
    )
    planks[:, :: TEXTURE_SIZE_PX // 8] *= 0.6
    return _create_textured_material(room, planks, repeat_m=1.1)


def _sample_noise(room: RoomBuilder, sigma_px: float | tuple[float, float]) -> np.ndarray:
    noise = gaussian_filter(room.rng.standard_normal((TEXTURE_SIZE_PX,) * 2), sigma_px, mode="wrap")
    return (noise / noise.std())[..., None]


def _sample_wood_grain(room: RoomBuilder) -> np.ndarray:
    rgb = colorsys.hsv_to_rgb(
        room.sample_uniform(0.05, 0.11),
        room.sample_uniform(0.25, 0.7),
        room.sample_uniform(0.22, 0.85),
    )
    grain = _sample_noise(room, (25, 0.7)) + np.sin(6 * _sample_noise(room, (70, 12)))
    return (1 + room.sample_uniform(0.025, 0.08) * grain) * rgb


def _create_textured_material(
    room: RoomBuilder, image: np.ndarray, repeat_m: float | None = None
) -> str:
    name = create_solid_color(room, (1, 1, 1), specular=room.sample_uniform(0, 0.3))
    texture_type = mujoco.mjtTexture.mjTEXTURE_2D if repeat_m else mujoco.mjtTexture.mjTEXTURE_CUBE
    texture = room.spec.add_texture(
        name=name, type=texture_type, width=TEXTURE_SIZE_PX, height=TEXTURE_SIZE_PX, nchannel=3
    )
    texture.data = (image.clip(0, 1) * 255).astype(np.uint8).tobytes()
    material = room.spec.material(name)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    if repeat_m:
        material.texuniform = True
        material.texrepeat = (2 / repeat_m,) * 2
    return name
