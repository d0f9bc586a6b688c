"""Training, calibration, export and evaluation of the detector. See docs/detector.md."""
