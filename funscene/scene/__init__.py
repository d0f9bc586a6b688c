"""The scene graph schema, cameras and geometry. Imports no other funscene package."""
