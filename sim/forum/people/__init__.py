"""What people do: when they come, what draws them, and what they answer and vote on."""
