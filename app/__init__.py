"""The routes and the commands."""
