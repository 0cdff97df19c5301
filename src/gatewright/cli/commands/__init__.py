"""The commands. `app.COMMANDS_BY_GROUP` registers each module, and imports it only when it is called."""
