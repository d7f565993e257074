from waitpoint.agents._adapter import Adapter, Reply
