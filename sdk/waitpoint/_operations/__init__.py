"""Running a kit in production: metrics, bounces, checks and repairs."""
