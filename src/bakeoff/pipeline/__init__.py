"""What the stages and direct runs do: the one place where the other packages meet."""
