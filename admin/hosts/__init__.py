"""The pages and routes that cover several hosts, and those of the nodes."""
