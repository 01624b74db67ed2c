"""The head: the streams that score classes, their fusion, and the test for unknown photos."""
