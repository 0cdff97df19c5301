"""The workloads of the comparison, implemented once for each library.

In each module, `WORKLOADS` maps the name of a workload to its variants. A variant is a function that takes a
`TrialContext`, does the setup that is not measured, and returns the `Workload` to time.
"""
