"""The speed comparison that `benches/run` makes.

`rows` says what is measured and against which target, `stages` in what order and on which
brokers. `subject` is one running broker, loaded by `load` and observed by `meter`. `timers`
measures Apogee alone. `report` and `chart` present the figures.
"""
