"""Articles to class vectors."""
