"""Results folders: writing, reading, importing and merging them."""
