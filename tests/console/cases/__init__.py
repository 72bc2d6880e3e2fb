"""Each `test_` function is a case. It gets a visitor with a new profile."""
