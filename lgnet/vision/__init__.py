"""Pixels without torch: loading images, proposals, and contact sheets."""
