"""`gatewright kg`: builds and queries the knowledge graph. `app.py` registers the subcommands."""
