"""What the studies' measures share: intervals, names and calibration. An undefined rate is null."""
