"""Filters for the facts of the knowledge, and which facts a photo can show."""
