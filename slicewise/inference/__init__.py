"""The model file and all that is done with one."""
