"""From a dataset as it came to checked labels, people and splits."""
