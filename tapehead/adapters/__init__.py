"""Stores for other frameworks' sessions. Each adapter is a module of its own, since each needs its framework."""
