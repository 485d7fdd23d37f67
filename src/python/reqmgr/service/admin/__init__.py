"""This package has what running the service takes: backups, health, replicas, imports and the demo."""
