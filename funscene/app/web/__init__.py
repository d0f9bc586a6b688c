"""The HTTP server of `funscene serve`. The page's files are in `static/`."""
