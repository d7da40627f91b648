"""The command line: the kubectl plugin, and `run`, which starts the operator.

Each command is a module in `commands/`. It takes its flags (`flags`), loads clusters (`loading/`), builds a
document from them (`documents`), and prints that (`output/`).
"""
