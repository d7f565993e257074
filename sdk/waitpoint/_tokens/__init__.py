"""Whatever waits is a token: one item, settled by one conditional write."""
