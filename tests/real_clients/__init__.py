"""Unmodified client libraries against a broker process."""
