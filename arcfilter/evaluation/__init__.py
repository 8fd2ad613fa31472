"""Cross-validation, its measures and its reports."""
