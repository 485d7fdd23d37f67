"""Running the service: backups, health, replicas, imports and the demo."""
