"""What the routes of every subject are made with."""
