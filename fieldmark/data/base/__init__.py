"""What every other package uses: errors, files, the cache, settings and progress."""
