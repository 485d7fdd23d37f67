"""Finding, listing, comparing and following requests."""
