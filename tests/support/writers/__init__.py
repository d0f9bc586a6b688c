"""Writers that save the room of `tests.support.raycast_room` in every capture layout.

They follow the format specifications and share no code with the readers, so that each verifies
the other. `WRITERS[name](directory)` writes into `directory`, creating it if necessary, and
returns a `WrittenCapture`.
"""

from tests.support.writers import arkit, directories, phones, ros, scannet
from tests.support.writers.scene import GPS_LATITUDE, WrittenCapture, compute_surface_distances

WRITERS = phones.WRITERS | ros.WRITERS | arkit.WRITERS | scannet.WRITERS | directories.WRITERS

__all__ = ["GPS_LATITUDE", "WRITERS", "WrittenCapture", "compute_surface_distances"]
