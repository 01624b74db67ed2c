"""Reading and matching knowledge, for `build-embeddings` and `add-classes`."""
