"""What multiplies the lifelong bonus: how new a step is within its episode."""
