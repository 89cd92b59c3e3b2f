"""Rows in formats that are read without this package."""
