"""The image-text model, which knows many classes by their names alone."""
