"""Errors, files, text and concurrency. This package imports no other part of edgeheads."""
