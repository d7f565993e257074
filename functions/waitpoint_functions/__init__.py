"""The Lambda entry points and the pages."""
