"""The head: the streams together, their fusion, and the test for unknown photos."""
