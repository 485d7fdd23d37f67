"""Running many requests at once: reports, what needs a person, and the policies that need nobody."""
