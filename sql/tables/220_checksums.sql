-- A checksum of the stored values that come from each role, so that a result follows only the features that it reads.
ALTER TABLE hexhaven._features ADD checksums jsonb NOT NULL DEFAULT '{}';
