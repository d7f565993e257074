"""The state machines, as ASL files."""
