"""From logs of real trials to a verdict, with an account of all that was given."""
