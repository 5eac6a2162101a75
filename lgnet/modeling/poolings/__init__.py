"""The ways in which the local branch gets one logit for each attribute from an image.

Each module is named as in the setting `stage2.pooling`, and has:

- `LAYERS`, the names of the linear layers that it needs beside `branch.linear`;
- `pool(branch, view)`, which returns `Parts`.
"""
