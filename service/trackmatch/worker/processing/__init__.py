"""From consumed records to what a transaction must write. Nothing here does I/O."""
