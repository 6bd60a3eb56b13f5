"""What the commands do on files, as functions that take and give data frames."""
