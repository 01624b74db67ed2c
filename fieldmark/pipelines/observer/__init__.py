"""What an observer can add to a photo, what to ask them, and what can be told them for sure."""
