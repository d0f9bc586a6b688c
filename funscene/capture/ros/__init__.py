"""Support for the ROS reader, on top of `rosbags`: topic selection, image decoding and TF."""
