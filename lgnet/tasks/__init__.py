"""What users do with predictions: explain, search and evaluate."""
