"""The HTTP server of `serve`, `map` and the demo."""
