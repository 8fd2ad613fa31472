"""The HTML report. It needs matplotlib, so it is imported only when one is asked for."""
