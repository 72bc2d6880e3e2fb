"""Chromium, and one person's use of it."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Browser, ConsoleMessage, Locator, Playwright, expect

from console.sites import Site
from harness import HarnessError

_PATIENCE_MILLIS = 60_000
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WIDE, NARROW = 1400, 390


def launch(playwright: Playwright) -> Browser:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        raise HarnessError("chromium is needed but is not on the PATH")
    expect.set_options(timeout=_PATIENCE_MILLIS)
    return playwright.chromium.launch(executable_path=program, args=_FLAGS)


class Visitor:
    """Has a profile of its own, and notes every request and every error of its pages."""

    def __init__(self, browser: Browser, screenshots: Path | None) -> None:
        self._browser = browser
        self._screenshots = screenshots
        self._origins: set[str] = set()
        self._excuses: list[str] = []
        self._errors: list[str] = []
        self.requests: list[tuple[str, str]] = []
        self._enter("en-US")

    def _enter(self, locale: str) -> None:
        context = self._browser.new_context(locale=locale, timezone_id="Asia/Shanghai")
        context.set_default_timeout(_PATIENCE_MILLIS)
        context.on("request", lambda it: self.requests.append((it.method, it.url)))
        context.on("console", self._note)
        context.on("weberror", lambda it: self._errors.append(str(it.error.stack)))
        self.page = context.new_page()
        self.resize(WIDE)

    def _note(self, message: ConsoleMessage) -> None:
        if message.type in ("error", "warning"):
            self._errors.append(f"{message.text} at {message.location['url']}")

    def leave(self) -> None:
        self.page.context.close()

    def start_anew(self, locale: str) -> None:
        self.leave()
        self._enter(locale)

    def resize(self, width: int) -> None:
        self.page.set_viewport_size({"width": width, "height": 900})

    def allow_origin(self, url: str) -> None:
        self._origins.add(f"{url}/")

    def excuse(self, *causes: int | str) -> None:
        """Chromium logs each refused request. These statuses, or patterns, are expected."""
        self._excuses += [f"status of {it}" if isinstance(it, int) else it for it in causes]

    def check_conduct(self) -> None:
        errors = [it for it in self._errors if not any(re.search(e, it) for e in self._excuses)]
        assert not errors, f"the browser logged errors: {errors}"
        urls = [url.removeprefix("blob:") for _, url in self.requests]
        strays = [url for url in urls if not url.startswith(tuple(self._origins))]
        assert not strays, f"requests left the console's origin: {strays}"

    def open(self, site: Site, view: str, **query: str | int) -> None:
        self.allow_origin(site.url)
        self.page.goto(f"{site.url}/#/{view}" + (f"?{urlencode(query)}" if query else ""))

    @property
    def main(self) -> Locator:
        return self.page.get_by_role("main")

    @property
    def dialog(self) -> Locator:
        return self.page.get_by_role("dialog")

    @property
    def rows(self) -> Locator:
        return self.main.locator("tbody tr")

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def row(self, text: str, card: str | None = None) -> Locator:
        return (self.card(card) if card else self.main).locator("tbody tr").filter(has_text=text)

    def stat(self, label: str) -> Locator:
        return self.main.locator(f".stats dt:text-is('{label}') + dd")

    def press(self, label: str, within: Locator | None = None) -> None:
        (within or self._front()).get_by_role("button", name=label, exact=True).click()

    def follow(self, label: str, within: Locator | None = None) -> None:
        (within or self._front()).get_by_role("link", name=label, exact=True).first.click()

    def control(self, label: str) -> Locator:
        return self._front().get_by_label(label, exact=True).and_(self.page.locator("[name]"))

    def fill(self, values: dict[str, str]) -> None:
        for label, value in values.items():
            self.control(label).fill(value)

    def choose(self, label: str, option: str) -> None:
        self._front().get_by_role("combobox", name=label, exact=True).select_option(label=option)

    def sees(self, *texts: str | re.Pattern[str]) -> None:
        for text in texts:
            expect(self._front()).to_contain_text(text)

    def _front(self) -> Locator:
        return self.dialog if self.dialog.count() else self.page.locator("#app")

    def check_fit(self) -> None:
        """Only tables and bodies may scroll sideways, and not the page."""
        overflow = self.page.evaluate("document.documentElement.scrollWidth - innerWidth")
        assert overflow <= 0, f"{self.page.url} is {overflow} px too wide"

    def shoot(self, name: str) -> None:
        self.check_fit()
        if self._screenshots:
            whole = not self.dialog.count()
            self.page.screenshot(path=self._screenshots / f"{name}.png", full_page=whole)
