"""Class names, tables, photos, data set layouts, file formats and the cache."""
