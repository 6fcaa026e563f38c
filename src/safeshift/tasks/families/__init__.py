"""Built-in families: one robot and one reward under several safety rules."""
