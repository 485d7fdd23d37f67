"""This package judges failed jobs and sizes their retry, as pure functions of attempt records."""
