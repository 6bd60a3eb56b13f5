"""Using the page as a person would. What is drawn is checked in the pixels of a screenshot."""

import io

import numpy as np
from PIL import Image

from tests.broker import eventually

FOLLOWING, AMBIGUOUS, OFF_ROUTE, NO_ROUTE = (45, 212, 167), (250, 204, 60), (255, 92, 92), (132, 148, 168)
ROUTE, THIN_ROUTE, FINISHED = (72, 92, 118), (104, 128, 160), (110, 140, 235)
BEST_MATCH, SECOND_MATCH, TRAIL = (77, 163, 255), (214, 122, 255), (255, 255, 255)


def screenshot(page):
    """Taken after the frame that the page has asked for, if any, has been drawn."""
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)


def pixels(page, colour, within=2):
    """The x and y of each pixel of this colour on the map, left of the card and above the scale."""
    area, card = page.locator("#map").bounding_box(), page.locator("#selected").bounding_box()
    found = np.argwhere((np.abs(screenshot(page) - colour) <= within).all(axis=2))[:, ::-1]
    inside = (found[:, 0] > area["x"]) & (found[:, 0] < (card["x"] if card and card["x"] else np.inf))
    return found[inside & (found[:, 1] < area["height"] - 30)]


def width_of(page, colour):
    """In pixels, from the leftmost of this colour to the rightmost. It is 0 while none has been drawn."""
    return np.ptp(found[:, 0]) if len(found := pixels(page, colour)) else 0


def spot(page, colour):
    """The middle of what has this colour, once it has been drawn."""
    return eventually(lambda: len(found := pixels(page, colour)) > 20 and np.median(found, axis=0).tolist())


def search(page, text):
    page.click("#search", click_count=3)
    page.keyboard.type(text)


def find(page, text):
    search(page, text)
    page.wait_for_selector("#list button")
    page.keyboard.press("Enter")
