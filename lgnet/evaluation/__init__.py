"""Decisions and scores from arrays of labels and probabilities."""
