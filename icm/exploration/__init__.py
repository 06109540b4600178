"""What a run keeps of its episodes, in order to explore and to learn from them again."""
