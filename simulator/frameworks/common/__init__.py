"""What the frameworks' folders share."""
