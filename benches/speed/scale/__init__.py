"""The section on scale: many queues, consumers and routes, a long log, and a long run.

`section` runs the parts, which are `queues`, `consumers`, `backlog`, `routes` and `soak`. Each is
given a `Trial`. `traffic` makes the loads that `mqadmin bench` cannot.
"""
