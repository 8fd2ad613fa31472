"""Checks of a whole installation. They change nothing, and say how to mend what they find."""
