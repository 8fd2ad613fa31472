"""Ceilings on everything that a sender controls."""

MAX_MESSAGE_BYTES = 32 << 20
