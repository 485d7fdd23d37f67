"""A workflow request manager: what you set is what the jobs get, or you are told why not."""
