"""These modules look up the datasets, releases, sites and configurations that a request names."""
