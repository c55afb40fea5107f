"""The lab as the simulator sees it: its configuration and lags, its results, and the study's comparison."""
