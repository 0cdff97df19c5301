"""Run a batch through provider errors, an outage, a cost cap and repeated SIGKILL, and verify each row and request."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.soak.invariants import check_invariants
from benchmarks.soak.provider import FaultyProvider
from benchmarks.soak.runner import SoakRunner
from tests.models.loopback import LoopbackServer


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use 300 rows and 2 kills instead of 10,000 and 20")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the failures and of the times of the kills")
    arguments = parser.parse_args()
    row_count, kill_count = (300, 2) if arguments.quick else (10_000, 20)
    provider = FaultyProvider(arguments.seed)
    with TemporaryDirectory(prefix="gatewright-soak-") as directory, LoopbackServer(provider, delay=0.005) as server:
        runner = SoakRunner(Path(directory), server, provider, row_count)
        runner.run(kill_count, arguments.seed)
        invariants = check_invariants(runner)

    failure_count = provider.failure_counts.total()
    request_count = len(server.requests)
    interrupted_count = sum(map(len, runner.interrupted_calls.values()))
    print(f"\n{row_count:,} rows, {kill_count} kills, {request_count:,} requests.")
    print(f"{failure_count:,} requests ({failure_count / request_count:.1%}) failed:")
    print(", ".join(f"{kind} {count:,}" for kind, count in provider.failure_counts.most_common()))
    print(f"{runner.dead_letter_count:,} rows had a dead letter and were redriven.")
    print(f"Under a cap of ${runner.cost_cap:g}, the provider billed ${runner.costs_under_cap[-1]:.4f}.")
    print(f"{interrupted_count:,} requests were in flight at a kill.")
    print(f"{len(provider.find_duplicate_requests()):,} requests were repeated after a valid reply.\n")
    for description, is_satisfied in invariants.items():
        print(f"{'ok    ' if is_satisfied else 'FAILED'} {description}")
    return 0 if all(invariants.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
