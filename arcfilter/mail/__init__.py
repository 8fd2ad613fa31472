"""Bytes in, the message as its reader sees it out."""
