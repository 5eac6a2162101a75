"""Both training stages, and evaluation with its report."""
