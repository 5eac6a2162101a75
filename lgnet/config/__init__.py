"""The settings, the presets, and reading them from params.yaml and `--set`."""
