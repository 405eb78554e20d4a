"""What every package needs: errors, messages for the user, limits, and the way to declare an option."""
