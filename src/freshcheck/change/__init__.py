"""From the working tree and git to changed statements, and back to the old tree."""
