"""The stored files, the stages that make them, and the workspace that holds them."""
