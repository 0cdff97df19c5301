"""The scenarios of the comparison: one for each row of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from benchmarks.comparison.trial import DatabaseKind, Trial

type Contenders = Mapping[str, tuple[str, Sequence[str]]]
"""By the name in the report: a module of `benchmarks.contenders` and its variants. The fastest variant is reported."""

ARUN = "await engine.arun"
RUN = "engine.run"
CLI = "gatewright run"
GATEWRIGHT_INTERFACES = (ARUN, RUN, CLI)
PEERS = ("Burr", "LangGraph", "pydantic-graph", "DBOS")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    title_template: str
    """The title, with an optional replacement field for the size."""
    workload: str
    size: int
    quick_size: int
    contenders: Contenders
    is_async: bool = True
    database: DatabaseKind | None = None
    is_peer_synchronous: bool = True
    """If false, peers use `synchronous=NORMAL` on SQLite and `synchronous_commit=off` on PostgreSQL."""
    scale_factors: tuple[int, ...] = (10,)
    """The multiples of `size` at which Gatewright also runs."""
    max_rounds: int = 99
    max_scaled_rounds: int = 3
    has_interval: bool = False
    """Whether to take extra samples and report a confidence interval of the speedup."""

    @property
    def title(self) -> str:
        return self.title_template.format(self.size)

    @property
    def interfaces(self) -> list[str]:
        """The names of Gatewright's interfaces among the contenders."""
        return [name for name in GATEWRIGHT_INTERFACES if name in self.contenders]

    @property
    def peers(self) -> list[str]:
        return [name for name in PEERS if name in self.contenders]

    def list_trials(self, *contender_names: str, scale_factor: int = 1) -> list[Trial]:
        size = self.size * scale_factor
        return [
            Trial(module, self.workload, variant, size, self.is_async, self.database, self.is_peer_synchronous)
            for module, variants in (self.contenders[name] for name in contender_names)
            for variant in variants
        ]


_BASE_CONTENDERS: Contenders = {
    ARUN: ("gatewright", ["arun"]),
    RUN: ("gatewright", ["run"]),
    "Burr": ("burr", ["default"]),
    "LangGraph": ("langgraph", ["default"]),
}
_SQLITE_CONTENDERS: Contenders = {**_BASE_CONTENDERS, "DBOS": ("dbos", ["default"])}

_CHAIN_ASYNC = Scenario(
    title_template="Chain step in memory, `async def`",
    workload="chain",
    size=2000,
    quick_size=50,
    contenders={**_BASE_CONTENDERS, "pydantic-graph": ("pydantic_graph", ["default"])},
    has_interval=True,
)
_CHAIN_DEF = replace(
    _CHAIN_ASYNC, title_template="Chain step in memory, `def`", contenders=_BASE_CONTENDERS, is_async=False
)
_FAN_OUT = Scenario(
    title_template="Fan-out of {:,} in memory",
    workload="fan_out",
    size=5000,
    quick_size=200,
    contenders=_CHAIN_ASYNC.contenders,
)
_SQLITE_CHAIN_ASYNC = Scenario(
    title_template="Durable chain step, `async def`",
    workload="chain",
    size=200,
    quick_size=10,
    contenders=_SQLITE_CONTENDERS,
    database="sqlite",
    has_interval=True,
)
_SQLITE_CHAIN_DEF = replace(_SQLITE_CHAIN_ASYNC, title_template="Durable chain step, `def`", is_async=False)
_SQLITE_FAN_OUT = Scenario(
    title_template="Fan-out of {:,}, durable",
    workload="fan_out",
    size=1000,
    quick_size=50,
    contenders=_SQLITE_CONTENDERS,
    database="sqlite",
    scale_factors=(10, 100),
)
_SQLITE_CONCURRENT = Scenario(
    title_template="{:,} concurrent durable runs, 4 × 50 ms",
    workload="concurrent",
    size=1000,
    quick_size=30,
    contenders={
        **_SQLITE_CONTENDERS,
        ARUN: ("gatewright", ["arun_many"]),
        RUN: ("gatewright", ["run_many"]),
        "Burr": ("burr", ["sqlite3", "aiosqlite"]),
    },
    database="sqlite",
    has_interval=True,
)
# Burr writes 2 GB in this scenario.
_SQLITE_REDUCER = Scenario(
    title_template="{:,} steps that append 1 KB",
    workload="reducer",
    size=2000,
    quick_size=100,
    contenders={**_SQLITE_CONTENDERS, "total as output": ("gatewright", ["total_as_output"])},
    database="sqlite",
)
_POSTGRES_CHAIN = Scenario(
    title_template="PostgreSQL chain step, sequential runs",
    workload="chain",
    size=100,
    quick_size=10,
    contenders={
        ARUN: ("gatewright", ["arun"]),
        "LangGraph": ("langgraph", ["connection", "pipeline", "pool"]),
        "DBOS": ("dbos", ["default"]),
    },
    database="postgres",
    scale_factors=(),
    has_interval=True,
)
_POSTGRES_CONCURRENT = Scenario(
    title_template="{:,} concurrent runs on PostgreSQL, 4 × 50 ms",
    workload="concurrent",
    size=300,
    quick_size=30,
    contenders={
        ARUN: ("gatewright", ["arun"]),
        "LangGraph": ("langgraph", ["connection", "pipeline", "pool", "large_pool"]),
        "DBOS": ("dbos", ["default", "large_pool"]),
    },
    database="postgres",
    scale_factors=(),
)
_EMAIL = Scenario(
    title_template="`email` on {:,} rows",
    workload="email",
    size=1000,
    quick_size=20,
    contenders={
        CLI: ("commands", ["gatewright"]),
        "LangGraph": ("commands", ["langgraph"]),
        "LangGraph in memory": ("commands", ["langgraph_in_memory"]),
        "plain loop": ("commands", ["plain_loop"]),
    },
    max_scaled_rounds=1,
)
_FILE = Scenario(
    title_template="{:,} rows from a file",
    workload="file",
    size=100_000,
    quick_size=500,
    contenders={CLI: ("commands", ["gatewright"])},
    max_rounds=3,
    max_scaled_rounds=1,
)
_RERUN = replace(_FILE, title_template="The same command on {:,} finished rows", workload="rerun")
_STARTUP = Scenario(
    title_template="Startup",
    workload="startup",
    size=10,
    quick_size=2,
    contenders={name: ("commands", [name]) for name in ("import", "graph", "engine", "pydantic", "help")},
    scale_factors=(),
)


def _disable_peer_sync(scenario: Scenario) -> Scenario:
    """Return a copy of `scenario` in which the peers do not wait for the disk. Gatewright keeps its defaults."""
    setting = "NORMAL" if scenario.database == "sqlite" else "`synchronous_commit=off`"
    return replace(
        scenario,
        title_template=f"{scenario.title_template}, peers at {setting}",
        is_peer_synchronous=False,
        scale_factors=(),
        has_interval=False,
    )


GROUPS = {
    "memory": {"chain-async": _CHAIN_ASYNC, "chain-def": _CHAIN_DEF, "fan-out": _FAN_OUT},
    "sqlite": {
        "durable-async": _SQLITE_CHAIN_ASYNC,
        "durable-def": _SQLITE_CHAIN_DEF,
        "fan-out-durable": _SQLITE_FAN_OUT,
        "concurrent": _SQLITE_CONCURRENT,
        "reducer": _SQLITE_REDUCER,
        "normal-async": _disable_peer_sync(_SQLITE_CHAIN_ASYNC),
        "normal-def": _disable_peer_sync(_SQLITE_CHAIN_DEF),
        "fan-out-normal": _disable_peer_sync(_SQLITE_FAN_OUT),
        "concurrent-normal": _disable_peer_sync(_SQLITE_CONCURRENT),
    },
    "postgres": {
        "postgres-chain": _POSTGRES_CHAIN,
        "postgres-concurrent": _POSTGRES_CONCURRENT,
        "postgres-chain-no-sync": _disable_peer_sync(_POSTGRES_CHAIN),
        "postgres-concurrent-no-sync": _disable_peer_sync(_POSTGRES_CONCURRENT),
    },
    "cli": {"email": _EMAIL, "file": _FILE, "again": _RERUN, "start": _STARTUP},
}
SCENARIOS = {key: scenario for group in GROUPS.values() for key, scenario in group.items()}


def select_scenarios(names: Sequence[str], *, is_quick: bool = False, has_scaling: bool = True) -> dict[str, Scenario]:
    """Return the scenarios for `names`, which are keys of `SCENARIOS` or `GROUPS`. Empty `names` selects all."""
    scenarios = {}
    for name in names or GROUPS:
        for key in GROUPS.get(name, [name]):
            scenario = SCENARIOS[key]
            if is_quick:
                scenario = replace(scenario, size=scenario.quick_size, has_interval=False)
            scenarios[key] = scenario if has_scaling else replace(scenario, scale_factors=())
    return scenarios
