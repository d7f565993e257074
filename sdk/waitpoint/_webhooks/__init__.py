"""Webhooks: endpoints, their deliveries, and the subscribers and waiters that take them."""
