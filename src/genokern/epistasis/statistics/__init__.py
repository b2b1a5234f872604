"""The mathematics of the tests and scores, which all backends share."""
