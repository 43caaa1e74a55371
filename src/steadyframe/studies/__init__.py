"""`sweep`, and the running, keeping and summarizing of many independent trainings."""
