"""Scans, voxels and the small tools that every other package shares."""
