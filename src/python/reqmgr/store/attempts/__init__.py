"""Where attempt records are kept."""
