"""What a controller makes of its sensors. The same code runs in training, in `act` and in the export."""
