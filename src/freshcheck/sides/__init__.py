"""A side: one tree of the project that runs in a sandbox, be it the old code or the new."""
