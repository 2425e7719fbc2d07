"""One HTTP client, the server dialects, and the embedded engine with its weights."""
