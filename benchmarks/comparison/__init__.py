"""The comparison that `python -m benchmarks` runs.

A scenario is one row of the report: a workload at one size, for several contenders. A trial is one variant of one
contender in a scenario, and a sample is one measurement of a trial. `benchmarks.contenders` implements the workloads.
"""
