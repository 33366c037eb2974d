"""What the columns of a sheet mean, for each tool that is known and for a plain sheet."""
