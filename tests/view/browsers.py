"""Starts the system's Chromium or Firefox with a home of its own, and with nothing to do on the network."""

import os
import shutil

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *("--disable-site-isolation-trials", "--disable-smooth-scrolling"),  # these only save time
]
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "toolkit.telemetry.enabled": False,
    # These only save time: fewer processes, and less painting in software.
    "browser.newtab.preload": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "layout.frame_rate": 10,
    "ui.prefersReducedMotion": 1,
}


def program(name):
    return next(filter(None, map(shutil.which, PROGRAMS[name])), None)


def launch(playwright, name, home):
    env = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
    options = {"executable_path": program(name), "env": env | {"HOME": str(home), "TZ": "UTC"}}
    if name == "chromium":
        return playwright.chromium.launch(args=CHROMIUM_FLAGS, **options)
    # This channel speaks WebDriver BiDi to a stock Firefox. The usual one needs Playwright's own build.
    return playwright.firefox.launch(channel="moz-firefox", firefox_user_prefs=FIREFOX_PREFERENCES, **options)
