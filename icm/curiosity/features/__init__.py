"""What observations are turned into before novelty is measured."""
