"""Channels: approve and converse where the work happens."""
