"""The hot loops in C. Each has a Python twin that is the reference and the fallback."""
