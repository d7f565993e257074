"""Approvals: who may answer, exactly what they approved, and the record of it."""
