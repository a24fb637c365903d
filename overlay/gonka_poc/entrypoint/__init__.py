"""The module name by which MLNode starts the server."""
