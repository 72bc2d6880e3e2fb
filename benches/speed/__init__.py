"""The speed comparison that `benches/run` makes.

`rows` says what is measured and against which target, `stages` in what order and on which
brokers. `subject` is one running broker or group, loaded by `load` and observed by `meter`.
`timers` measures Apogee alone, and `failover` times the loss of a master. `scale` has the
largest loads. `report`, `chart` and `page` present the figures.
"""
