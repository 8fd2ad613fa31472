"""Labelled mail in, a model out."""
