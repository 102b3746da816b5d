"""What the core needs from outside: a store and a clock."""
