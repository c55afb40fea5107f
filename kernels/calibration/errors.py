class CalibrationError(Exception):
    """Calibration cannot go on. The message gives the cause and a way out."""
