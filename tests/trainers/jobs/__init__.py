"""Training scripts, each of which runs with the stock class or with Cairn's."""
