"""Records the exceptions that nothing handled, in a request and in the work that it set off."""
