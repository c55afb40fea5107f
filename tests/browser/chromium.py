"""Finds Chromium or Chrome for the browser tests. `make browser` installs one where there is none."""

import os
import shutil
import subprocess
import sys

HEADLESS = "chromium-headless-shell"  # It takes a fifth less CPU time than the whole browser.
NAMES = (
    HEADLESS,
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
# Each window would spend over a second of CPU time on an address bar that nobody sees.
NO_TOOLBAR = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "InitialWebUI,PreloadTopChromeWebUI,PaintHolding"
)


def installed():
    """Its path, or None to use Playwright's own. HALFBYTE_CHROMIUM names another."""
    found = map(shutil.which, (os.environ.get("HALFBYTE_CHROMIUM", ""), *NAMES))
    return next(filter(None, found), None)


def launch(playwright):
    return playwright.chromium.launch(
        executable_path=installed(), args=[*OFFLINE, NO_TOOLBAR, "--disable-gpu"]
    )


def install_package():
    # Ubuntu has Chromium only as a snap.
    if not installed() and os.geteuid() == 0 and shutil.which("apt-get") and not shutil.which("snap"):
        subprocess.run(["apt-get", "update", "-qq"], check=False)
        subprocess.run(["apt-get", "install", "-y", "-qq", "--no-install-recommends", HEADLESS], check=False)


def install_with_playwright():
    if not installed():
        as_root = ["--with-deps"] if os.geteuid() == 0 else []
        subprocess.run([sys.executable, "-m", "playwright", "install", *as_root, "chromium"], check=True)


if __name__ == "__main__":
    install_with_playwright()
