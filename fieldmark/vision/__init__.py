"""Photos and class vectors to class scores."""
