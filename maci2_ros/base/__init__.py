"""What every other folder uses: the error that users see, array types, worker processes."""
