"""Earthquake impact. Arrays in, arrays out."""
