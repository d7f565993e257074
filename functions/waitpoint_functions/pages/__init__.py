"""What an approver sees in a browser."""
