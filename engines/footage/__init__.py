"""Training on a user's own videos, from as little as one labelled frame of each."""
