"""The `waitpoint` command."""
