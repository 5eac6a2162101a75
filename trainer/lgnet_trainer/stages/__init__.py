"""One module for each of this program's rows in `lgnet.store.stages.STAGES`."""
