"""Reads, validates and splits images from directories, archives and arrays."""
