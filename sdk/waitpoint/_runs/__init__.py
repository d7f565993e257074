"""A run is a replayed function, inside a Step Functions execution."""
