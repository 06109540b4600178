"""The one store of every step that anyone took, and the views of it that learners read."""
