"""Coverage, capacity and plans for a study."""
