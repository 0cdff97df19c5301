"""The HTTP API, which the pages also call for every change. Route function names are OpenAPI operation ids."""
