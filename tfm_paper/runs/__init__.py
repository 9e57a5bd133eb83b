"""A run as a whole: what a command does to it, its trained weights, and their history."""
