"""The settings file: its keys, their checks and where it is looked for."""
