"""Figure style, figure and table writers, result directories and the ledger."""
