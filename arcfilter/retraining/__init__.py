"""The nightly run: training state, labels by trust and the gate."""
