"""What runs did, per flow and path, and what follows from it."""
