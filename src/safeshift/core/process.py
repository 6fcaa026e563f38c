"""Whether the process is safeshift's own, or that of a user's program, whose JAX is theirs to set up."""

from threading import Event

OURS = Event()
"""Set by the command line and by a suite's workers, which train on one device and then end."""
