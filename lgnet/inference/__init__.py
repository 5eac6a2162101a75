"""Predicting with a model file, and exporting one."""
