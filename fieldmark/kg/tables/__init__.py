"""Attribute tables, read into facts."""
