"""The encoder: a backbone that turns a photo into a vector and patches."""
