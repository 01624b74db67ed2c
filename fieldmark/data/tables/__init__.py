"""Tables and numbers as people write them."""
