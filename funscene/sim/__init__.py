"""A Franka arm in the simulated kitchen of the demo scan. Requires the `simulation` extra."""

from funscene.sim.triton_preload import preload_triton

preload_triton()
