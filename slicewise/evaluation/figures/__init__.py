"""The report's plots. They never touch pyplot, so they need no display and change no global setting."""
