"""Procedural rooms. They share no asset or fixture with the demo kitchen, which is a test scene."""
