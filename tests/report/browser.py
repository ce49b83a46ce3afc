"""Headless Chromium, for the report's tests, its benchmark and the README's picture."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.ui import WebDriverWait

QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage"]


class Browser(webdriver.Chrome):
    def __init__(self, width=1440, height=900):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in QUIET + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(options=options, service=Service(shutil.which("chromedriver")))
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                             {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def visit(self, page, fragment=""):
        """Loads it afresh, as a link from elsewhere would."""
        self.get("about:blank")
        self.get(f"{page.as_uri()}#{fragment}")

    def prefer(self, scheme):
        self.execute_cdp_cmd("Emulation.setEmulatedMedia",
                             {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def one(self, selector):
        self.wait_until(lambda: self.texts(selector))
        return self.find_element("css selector", selector)

    def texts(self, selector):
        return self.execute_script("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
                                   selector)

    def wait_until(self, condition):
        WebDriverWait(self, 60, poll_frequency=0.02).until(lambda _: condition())

    def wait_for(self, selector, text):
        self.wait_until(lambda: any(text in each for each in self.texts(selector)))

    def complaints(self):
        """Errors of the page's script, and whatever its security policy had to refuse."""
        return [entry["message"] for entry in self.get_log("browser")]
