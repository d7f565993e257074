"""What every part of the SDK shares: settings, time, JSON and ids."""
