"""What the rest of the core runs on: the agenda, the journal and the memory count."""
