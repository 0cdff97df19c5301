"""The definition of a workflow: nodes, edges, contracts, static checks and drawing. Nothing here executes a run."""
