"""Debian's Chromium without a screen. It can reach no host but 127.0.0.1."""

import base64
import io
import json
import shutil
import time

import numpy as np
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from support.exports import need

_FLAGS = [
    "--headless=new",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

#: Without a GPU a frame takes up to seconds, so a page gets one only when it is asked for, and
#: draws the scene only for a picture. This also hides viser's remark on software rendering.
_ON_DEMAND = """
const waiting = new Map(), gl = WebGL2RenderingContext.prototype;
const isLit = location.search.includes("lit");
let count = 0, draws = false, target = null;
window.requestAnimationFrame = callback => (waiting.set(++count, callback), count);
window.cancelAnimationFrame = id => waiting.delete(id);
const bind = gl.bindFramebuffer;
gl.bindFramebuffer = function (kind, buffer) { bind.call(this, kind, target = buffer); };
for (const name of ["drawElements", "drawArrays", "drawElementsInstanced", "drawArraysInstanced"]) {
    const draw = gl[name], makesLighting = () => isLit && target && !name.endsWith("Instanced");
    gl[name] = function (...given) { if (draws || makesLighting()) draw.apply(this, given); };
}
window.nextFrame = forPicture => {
    document.querySelectorAll(".mantine-Notifications-root").forEach(x => x.style.opacity = 0);
    if (forPicture) window.__viserMutable.requestRender();
    const callbacks = [...waiting.values()];
    waiting.clear();
    draws = forPicture;
    callbacks.forEach(callback => callback(performance.now()));
};
"""


class Browser:
    def __init__(self, width=800, height=460):
        need("chromium", "chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in (*_FLAGS, f"--window-size={width},{height}"):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(options, service)
        self.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _ON_DEMAND})

    def open(self, url, *, pictures=False):
        """Pictures need the scene's lighting, which is most of the time that a page takes."""
        self.driver.get(f"{url}/?fixedDpr=1{'&lit' if pictures else ''}")
        self.until(lambda: "Centres of mass" in self.text)

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it did not happen"
            self.frames(1)
        return result

    @property
    def text(self):
        return self.driver.execute_script("return document.body.textContent")

    def control(self, label):
        return self.driver.find_element(By.ID, self._find("label", label).get_attribute("for"))

    def click(self, label):
        self.driver.execute_script("arguments[0].click()", self.control(label))

    def number(self, label):
        return float(self._number_box(label).get_attribute("value"))

    def enter(self, label, value):
        """Into the box beside a slider, at once, as pasting does."""
        self.driver.execute_script("arguments[0].select()", box := self._number_box(label))
        self.driver.execute_script("arguments[0].focus()", box)
        self.driver.execute_cdp_cmd("Input.insertText", {"text": str(value)})
        self.driver.execute_script("arguments[0].blur()", box)

    def type(self, label, text):
        """Into the box beside a slider, slowly enough for the server to answer each key."""
        self.driver.execute_script("arguments[0].select()", box := self._number_box(label))
        self.driver.execute_script("arguments[0].focus()", box)
        for key in text:
            ActionChains(self.driver, duration=0).send_keys(key).perform()
            self.frames(2)

    def press(self, fraction, label):
        """Click with the mouse on a slider's track, a fraction of the way along it."""
        track = "ancestor::*[.//input[@inputmode]][1]//*[contains(@class, 'trackContainer')]"
        measure = "arguments[0].scrollIntoView(); return arguments[0].getBoundingClientRect()"
        box = self.driver.execute_script(measure, self.control(label).find_element(By.XPATH, track))
        place = {"x": box["x"] + np.clip(fraction * box["width"], 0.5, box["width"] - 0.5)}
        place |= {"y": box["y"] + box["height"] / 2, "button": "left", "clickCount": 1}
        for kind in "mousePressed", "mouseReleased":
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": kind, **place})
            self.driver.execute_script("nextFrame(false)")

    def choose(self, label, option):
        self.click(label)
        chosen = self.until(lambda: self._find("[role=option]", option))
        self.driver.execute_script("arguments[0].click()", chosen)

    def frames(self, count):
        for _ in range(count):
            time.sleep(0.2)
            self.driver.execute_script("nextFrame(false)")

    def picture(self):
        """Of the scene, as rows of red, green and blue."""
        script = "nextFrame(true); return document.querySelector('canvas[data-engine]').toDataURL()"
        png = base64.b64decode(self.driver.execute_script(script).partition(",")[2])
        scene = Image.open(io.BytesIO(png)).convert("RGBA")
        on_white = Image.alpha_composite(Image.new("RGBA", scene.size, "white"), scene)
        return np.asarray(on_white)[..., :3].astype(int)

    def requests(self):
        """The addresses that pages have asked for since the last call."""
        events = (json.loads(x["message"])["message"] for x in self.driver.get_log("performance"))
        sent = (e["params"] for e in events if e["method"] == "Network.requestWillBeSent")
        return [parameters["request"]["url"] for parameters in sent]

    def _find(self, selector, text):
        among = "return [...document.querySelectorAll(arguments[0])]"
        script = f"{among}.find(x => x.textContent == arguments[1])"
        return self.driver.execute_script(script, selector, text)

    def _number_box(self, label):
        box = "ancestor::*[.//input[@inputmode]][1]//input[@inputmode]"
        return self.control(label).find_element(By.XPATH, box)
