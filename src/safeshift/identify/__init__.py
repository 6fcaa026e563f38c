"""What the logs say of the robot: its parameters, the forces that its model lacks, and its states."""
