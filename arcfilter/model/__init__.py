"""Ensembles, their scores and the file that holds them."""
