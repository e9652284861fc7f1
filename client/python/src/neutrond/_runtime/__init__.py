"""Runs compiled programs, and checks their numbers."""
