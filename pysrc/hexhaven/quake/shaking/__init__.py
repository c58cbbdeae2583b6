"""How hard an earthquake shook each place, from whatever is known of it. `estimate.Field` is the way in."""
