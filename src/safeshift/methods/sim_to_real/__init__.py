"""Methods for a simulator whose dynamics are wrong."""
