"""One client connection: its frames, transactions, rights and receipts."""
