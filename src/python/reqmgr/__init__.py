"""reqmgr manages workflow requests: what you set is what the jobs get, or you are told why not."""
