"""What the store keeps for jobs: dedup ids, and the index of unique keys."""
