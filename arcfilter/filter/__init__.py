"""From a raw message to a verdict and the headers that state it."""
