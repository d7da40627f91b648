"""The kinds, and the vocabulary that every other layer shares. Imports no sibling."""
