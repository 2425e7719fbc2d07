"""A summary as Markdown, HTML and terminal text."""
