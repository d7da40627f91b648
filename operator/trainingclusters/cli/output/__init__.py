"""Prints documents. Start at `printing.print_document`.

A command's view turns its document into lines and tables, which are plain data. Only `terminal` draws them,
so a command that prints JSON or its help never imports rich.
"""
