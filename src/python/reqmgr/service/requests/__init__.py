"""Creating requests and changing them."""
