"""Other brokers' destinations and headers, translated into this one's."""
