-- The state of the rows of shelter_cells and shelter_districts, as the last refresh left them.
ALTER TABLE hexhaven._coverage ADD map_rows text;
