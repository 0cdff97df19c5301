"""The `Model` protocol, the providers that implement it, and the registry that binds roles to models.

Start with `protocol`, which defines a model call. To add a provider, see the table in `providers/__init__.py`.
"""
