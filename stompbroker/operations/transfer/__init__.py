"""Export and import: a queue's messages out of the broker and into it, a page at a time."""
