"""How hard an earthquake shook each place, from whatever is known of it. `estimate.shaking_at` is the way in."""
