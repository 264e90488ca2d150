"""OPM Flow as a queued calculation."""
