"""The features of many photos: cached, stored for a run, and split into sets."""
