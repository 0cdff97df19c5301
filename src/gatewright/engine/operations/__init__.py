"""Services that read and update the store and execute no node. `services.Operations` builds them."""
