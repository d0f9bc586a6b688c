"""Frame alignment and point cloud registration."""
