"""Stop, ask a person, and carry on."""
