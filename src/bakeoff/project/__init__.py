"""A project folder: creating one, and editing its settings."""
