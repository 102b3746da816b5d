"""REGEX: RE2, and a quicker search for the patterns on which it is slow."""
