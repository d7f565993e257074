"""The client's webhooks and deliveries."""

from waitpoint._tokens.door import Door


class WebhookClient(Door):
    pass
