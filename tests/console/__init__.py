"""Tests of the web console: real servers, seen through a real browser."""
