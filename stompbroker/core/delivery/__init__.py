"""Messages, destinations and subscriptions: who gets what, and when."""
