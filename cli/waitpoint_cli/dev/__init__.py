"""What `waitpoint dev` adds to a live sandbox: its pages, and finding the app."""
