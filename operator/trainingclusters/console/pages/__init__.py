"""Arranges the commands' documents for the templates: order, filters and geometry.

These functions are pure. Whether something is Ready, healthy or lost has been decided in the document.
"""
