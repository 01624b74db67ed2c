"""`serve`: the page and its HTTP API."""
