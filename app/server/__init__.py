"""The web server: `routes`, and the access rules, limits and jobs beneath them."""
