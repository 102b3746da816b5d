"""Header values, checked and parsed. Nothing here has state."""
