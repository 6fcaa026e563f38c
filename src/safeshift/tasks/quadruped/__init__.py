"""A quadruped that follows a commanded velocity from onboard sensors: its model, its rules and a scripted trot."""
