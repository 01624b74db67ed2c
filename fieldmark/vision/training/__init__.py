"""Fitting a head on frozen features, fine-tuning a whole model, and calibrating either."""
