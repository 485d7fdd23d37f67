"""A reference agent: claims requests and runs their jobs, through the client alone."""
