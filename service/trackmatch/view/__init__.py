"""The current state of all objects and routes, which the HTTP API, the map and `watch` read."""
