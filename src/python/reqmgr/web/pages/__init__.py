"""The web pages. They read from the service, and their scripts write through the public API alone."""
