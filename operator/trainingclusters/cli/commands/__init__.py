"""One module for each command, or a package for a large one.

A module reads from top to bottom: the command with its flags, the models of its document, the pure function
that builds the document, and the view that draws it. A command imports its clients only when it runs, so that
`--help` and completion stay quick.
"""
