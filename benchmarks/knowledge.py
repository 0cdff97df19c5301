"""Measure the knowledge graph's load rate, and its query latency at two sizes: `python -m benchmarks.knowledge`."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import gatewright as gw
from gatewright.knowledge import Claim, Knowledge

HUB = "Megacorp"
"""The entity with the most facts."""
AS_OF = "2015-06-15"
_EPOCH = datetime(1990, 1, 1, tzinfo=UTC)


def _format_day(day_offset: int) -> str:
    return (_EPOCH + timedelta(days=day_offset)).date().isoformat()


def _create_employment_claim(person: str, employer: str, start: str, end: str | None, episode: str) -> Claim:
    entities = {"subject": person, "subject_type": "person", "object": employer, "object_type": "organization"}
    return Claim(**entities, relation="works_at", start=start, end=end, episode=episode)


def generate_employment_claims(size: int) -> Iterator[Claim]:
    """Yield ten claims for each person: nine with random employers, and one with `HUB`.

    100 of the facts of `HUB` hold at `AS_OF`. An as-of query must skip the others, which are earlier or later.
    """
    rng = random.Random(0)
    person_count = size // 10
    for person_index in range(person_count):
        person, episode = f"Person {person_index}", f"cv-{person_index}"
        for job_index in range(9):
            start_day = 1200 * job_index + person_index % 300
            end = None if job_index == 8 else _format_day(start_day + 1200)
            employer = f"Firm {rng.randrange(size // 100)}"
            yield _create_employment_claim(person, employer, _format_day(start_day), end, episode)
        if person_index % (person_count // 100) == 0:
            start_day = 9000
        else:
            start_day = rng.choice([rng.randrange(8000), 9400 + person_index % 999])
        yield _create_employment_claim(person, HUB, _format_day(start_day), _format_day(start_day + 1000), episode)


def generate_residence_claims(size: int) -> Iterator[Claim]:
    """Yield one timeline in random order, so that nearly every claim splits a stored interval."""
    for hour in random.Random(0).sample(range(size), size):
        entities = {
            "subject": "Nomad",
            "subject_type": "person",
            "object": f"Town {hour % 1000}",
            "object_type": "place",
        }
        start = (_EPOCH + timedelta(hours=hour)).isoformat()
        yield Claim(**entities, relation="lives_in", start=start, episode="diary")


_CLAIM_GENERATORS = {"employment": generate_employment_claims, "residence": generate_residence_claims}


def measure_load(knowledge: Knowledge, dataset: str, size: int) -> None:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    assert knowledge.add(_CLAIM_GENERATORS[dataset](size)).stored == size
    claims_per_second = size / (time.perf_counter() - wall_start)
    cpu_microseconds = (time.process_time() - cpu_start) / size * 1e6
    print(
        f"{dataset:10} {size:>9,} claims {claims_per_second:7,.0f} per second, {cpu_microseconds:4.0f} µs of CPU each"
    )


def build_queries(knowledge: Knowledge, person_count: int) -> dict[str, Callable[[], object]]:
    rng = random.Random(1)

    def choose_person() -> str:
        return f"Person {rng.randrange(person_count)}"

    return {
        "as-of lookup, a person": lambda: knowledge.facts(choose_person(), as_of=AS_OF),
        "as-of lookup, the hub": lambda: knowledge.facts(object=HUB, as_of=AS_OF),
        "known-at lookup, the hub": lambda: knowledge.facts(object=HUB, as_of=AS_OF, known_at="now"),
        "history of 20, the hub": lambda: knowledge.facts(object=HUB, history=True, limit=20),
        "retrieval, a person": lambda: knowledge.retrieve(f"Where does {choose_person()} work?", as_of=AS_OF),
        "retrieval, the hub": lambda: knowledge.retrieve(f"Who works at {HUB}?", as_of=AS_OF),
    }


def time_query(query: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    assert query()
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a hundredth of the large size")
    parser.add_argument("--db", nargs=2, metavar=("SMALL", "LARGE"), help="two empty stores, such as PostgreSQL URLs")
    arguments = parser.parse_args()
    small_size, large_size, sample_count = (1000, 10_000, 20) if arguments.quick else (10_000, 1_000_000, 200)
    with tempfile.TemporaryDirectory() as directory:
        for dataset, size in [
            ("residence", small_size),
            ("residence", small_size * 10),
            ("employment", small_size * 10),
        ]:
            with gw.Engine(db=Path(directory, f"{dataset}-{size}.db")) as engine:
                measure_load(Knowledge(engine), dataset, size)
        small_store, large_store = arguments.db or (Path(directory, "small.db"), Path(directory, "large.db"))
        with gw.Engine(db=small_store) as small_engine, gw.Engine(db=large_store) as large_engine:
            small_knowledge, large_knowledge = Knowledge(small_engine), Knowledge(large_engine)
            measure_load(small_knowledge, "employment", small_size)
            measure_load(large_knowledge, "employment", large_size)
            small_queries = build_queries(small_knowledge, small_size // 10)
            large_queries = build_queries(large_knowledge, large_size // 10)
            print(f"\n{f'Median of {sample_count}':24} {small_size:>10,} {large_size:>10,}  ratio")
            for name, small_query in small_queries.items():
                # The samples alternate, so that noise affects both sizes equally.
                pairs = [(time_query(small_query), time_query(large_queries[name])) for _ in range(sample_count)]
                small_ms, large_ms = (statistics.median(samples) * 1000 for samples in zip(*pairs, strict=True))
                print(f"{name:24} {small_ms:7.2f} ms {large_ms:7.2f} ms  {large_ms / small_ms:.2f}")


if __name__ == "__main__":
    main()
