"""One `Reader` module per dataset format.

A reader locates the files, and converts the poses to camera-to-world with OpenCV's axes.
"""
