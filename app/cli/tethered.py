"""Runs a halfbyte command until its standard input closes, as it does however the parent process ends."""

import os
import signal
import sys
import threading
import time

GRACE_S = 10  # For the command to save its place.


def stop_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    from . import main

    main()
