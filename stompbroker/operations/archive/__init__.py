"""Search, timelines, replay and erasing: what an operator does with the archive."""
