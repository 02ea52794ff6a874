"""Blocks and threads, compiled loops, caches, progress reporting and size limits."""
