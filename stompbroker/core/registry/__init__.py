"""What spans all destinations: finding them, admitting messages, and sweeping them."""
