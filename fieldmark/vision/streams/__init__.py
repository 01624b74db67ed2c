"""The streams: each scores the classes in its own way. `stream.py` says what one has to do."""
