"""Looking up what a request names: datasets, releases, sites and configurations."""
