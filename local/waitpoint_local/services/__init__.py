"""What stands in for each AWS service: moto where it can, and our own where time matters."""
