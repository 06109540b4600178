"""What particular simulators need."""
