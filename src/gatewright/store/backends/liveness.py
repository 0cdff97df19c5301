"""The PostgreSQL session names that identify an owner, and the SQL condition that tests whether one is alive."""

_HEARTBEAT_PREFIX = "gatewright owner "


def get_heartbeat_session_name(owner: str) -> str:
    """Return the `application_name` of the session whose existence shows that `owner` is alive."""
    return f"{_HEARTBEAT_PREFIX}{owner}"


def get_pool_session_name(owner: str) -> str:
    """Return the `application_name` of the sessions in which `owner` reads and writes."""
    return f"gatewright {owner}"


def build_alive_condition(owner_expression: str) -> str:
    """Return a condition that is true if the owner whose id is the SQL `owner_expression` is alive."""
    return f"'{_HEARTBEAT_PREFIX}' || {owner_expression} IN (SELECT application_name FROM pg_stat_activity)"
