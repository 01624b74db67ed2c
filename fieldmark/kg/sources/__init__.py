"""Triples from files, dumps and endpoints."""
