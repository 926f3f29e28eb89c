"""What was observed, the rules that judge it, and the store that keeps what they found."""
