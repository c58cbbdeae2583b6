"""From shaking and people to counts of those hit: the models, their training, and updating from reports."""
