"""TCP, TLS and WebSocket, under one interface."""
