"""What an operator can change."""
