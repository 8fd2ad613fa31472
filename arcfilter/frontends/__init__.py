"""The ways in which mail reaches the filter: stdin, milter and spamd."""
